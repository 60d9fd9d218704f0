"""Streaming readers for the harnesses' session logs and for traces. They need no running daemon."""

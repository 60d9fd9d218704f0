"""Command-line support for pi."""

"""Command-line support for OpenCode."""

"""Command-line support for DeepSeek Harness (DSH)."""

"""Scanning the logs for `gc`, to decide which sessions and originals are unreferenced."""

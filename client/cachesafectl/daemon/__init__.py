"""Querying, starting and stopping the daemon process."""

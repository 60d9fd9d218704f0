"""The health checks of `doctor` and `status`."""

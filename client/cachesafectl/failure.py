class CommandError(Exception):
    """An error to report to the user. The message gives the cause, then the next step."""

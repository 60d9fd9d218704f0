"""One module per command, named after the command."""

"""Overwrite protection: applies `rules.overwrite` to the file system and the ledger."""

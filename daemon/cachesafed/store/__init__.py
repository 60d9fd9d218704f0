"""Storage in the state directory: the ledger, the originals and the lock. It contains no policy."""

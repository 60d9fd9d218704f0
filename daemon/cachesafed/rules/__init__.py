"""Decision rules, as pure functions. No module here performs I/O."""

"""The daemon, which makes all of cachesafe's decisions. See docs/architecture.md."""

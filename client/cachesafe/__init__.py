"""Code shared by the daemon and its clients: paths, wire types and the Python stub (`cachesafe.stub`)."""

__version__ = "0.3.0"


def pluralize_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

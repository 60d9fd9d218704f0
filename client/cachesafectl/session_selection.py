"""Resolves a SESSION argument, and abbreviates ids to such arguments."""

from collections.abc import Iterable

from cachesafectl.failure import CommandError


def select_sessions(session_ids: list[str], selector: str) -> list[str]:
    """Return the ids that match `selector`: an id, `last` or a prefix. `session_ids` is latest first."""
    if selector in session_ids:
        return [selector]
    matches = (
        session_ids[:1] if selector == "last" else [name for name in session_ids if name.startswith(selector)]
    )
    if not matches:
        raise CommandError(f"the ledger has no session {selector}. `cachesafectl status` lists its sessions.")
    return matches


def abbreviate_ids(sessions: Iterable[str]) -> dict[str, str]:
    """Map each id to a prefix that commands accept: whole groups of its UUID, enough to be unique."""
    ordered = ["", *sorted(set(sessions)), ""]
    short_ids = {}
    for index, session in enumerate(ordered[1:-1], 1):
        neighbours = ordered[index - 1], ordered[index + 1]
        prefixes = []
        if len(session) >= 36 and session[-28::5][:4] == "----":
            # UUIDv7 starts with a timestamp, and its first group changes only every 65 seconds.
            prefixes = [session[:end] for end in range(-23 if session[-22] == "7" else -28, -12, 5)]
        unique = (prefix for prefix in prefixes if not any(other.startswith(prefix) for other in neighbours))
        short_ids[session] = next(unique, session)
    return short_ids

"""The queries behind `show`: a session's cuts, from the ledger, the originals and the harness's log."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.entries import Result
from cachesafectl.logs.log import LogFormatError
from cachesafectl.session_selection import select_sessions
from cachesafed.api import ListedCut, Originals, compute_digest, list_session_cuts, list_session_ids


def list_cuts(state_directory: Path, selector: str) -> tuple[str, list[ListedCut]]:
    """Return the id and the cuts of the only session that `selector` matches.

    `last` matches the latest session that has a cut, if any has.
    """
    known_ids = list_session_ids(state_directory)
    if selector == "last" and selector not in known_ids:
        for session in known_ids:
            if cuts := list_session_cuts(state_directory, session):
                return session, cuts
    session_ids = select_sessions(known_ids, selector)
    if len(session_ids) > 1:
        raise CommandError(
            f"{len(session_ids)} sessions start with {selector}. `cachesafectl status` lists them."
        )
    return session_ids[0], list_session_cuts(state_directory, session_ids[0])


def select_cut(cuts: list[ListedCut], call: str) -> ListedCut:
    """Return the latest of `cuts` that matches `call`: a call id, or a prefix of an original's name."""
    matches = [cut for cut in cuts if cut.call_id == call]
    matches = matches or [cut for cut in cuts if cut.original.startswith(call.removesuffix(".txt"))]
    if not matches:
        raise CommandError(f"this session has no cut of the call {call}. Omit CALL to list its cuts.")
    if len(names := sorted({cut.original for cut in matches})) > 1:
        raise CommandError(
            f"{call} matches {len(names)} originals. Pass one of their names instead: {', '.join(names)}"
        )
    return matches[-1]


def read_original(state_directory: Path, cut: ListedCut) -> bytes:
    originals = Originals(state_directory)
    if (data := originals.read(cut.original)) is None:
        path = originals.get_path(cut.original)
        raise CommandError(f"{path} has been deleted. Restore it from a backup of the state directory.")
    return data


def index_logged_results(session: str, cuts: list[ListedCut]) -> dict[str, Result]:
    """Map the digests of `cuts` to their results in the log of `session`. The ledger stores no text."""
    cut_digests = {cut.digest for cut in cuts}
    results = ((compute_digest(result.text.encode()), result) for result in _iter_logged_results(session))
    return {digest: result for digest, result in results if digest in cut_digests}


def _iter_logged_results(session: str) -> Iterator[Result]:
    for file in (file for harness in HARNESSES.values() for file in harness.find_session_files(session)):
        with suppress(LogFormatError, OSError):
            for log in open_logs(file):
                if log.session == session:
                    yield from (entry.content for entry in log if isinstance(entry.content, Result))

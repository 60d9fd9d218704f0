"""For each session, a JSON index of its files with unseen lines, for the plugin to read during an outage.

`client/dsh/shared/offline-check.mjs` is the reader.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from cachesafed.store.originals import DIGEST_CHARS, compute_digest

DIRECTORY_NAME = "cut-files"


class CutFile(msgspec.Struct):
    first_line: int
    last_line: int
    """A read that covers these lines lifts the refusal."""
    refusal: str


class CutFileIndex(msgspec.Struct):
    read_tool: str
    write_tool_pattern: str
    patch_target_pattern: str
    files: dict[str, CutFile]
    """By real path."""


def get_index_path(state_directory: Path, session: str, home: str | None) -> Path:
    return state_directory / DIRECTORY_NAME / f"{compute_digest(f'{home or ""}\0{session}'.encode())}.json"


def list_index_paths(state_directory: Path) -> list[Path]:
    return list((state_directory / DIRECTORY_NAME).glob("[0-9a-f]" * DIGEST_CHARS + ".*"))


def write_index(path: Path, index: CutFileIndex) -> None:
    """Replace `path` with `index`, without a sync: the ledger can rebuild it. Ignore I/O errors."""
    with suppress(OSError):
        if index.files or path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.with_suffix(".part").write_bytes(msgspec.json.encode(index))
            path.with_suffix(".part").replace(path)

"""Originals: content-addressed plain files, which an agent can read without the daemon."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from cachesafed.store.atomic import TEMPORARY_FILE_GLOB, replace_file, sync_directory

DIGEST_CHARS = 32
"""128 bits of SHA-256. The file name is in every notice, so its length costs tokens."""

MAX_RESERVE_BYTES = 256_000_000
RESERVE_FRACTION = 0.05
"""Originals leave this fraction of their file system free, up to `MAX_RESERVE_BYTES`."""

# The literal comes first because the regex engine can skip ahead to it.
_FILE_NAME = re.compile(rb"\.txt(?<=([0-9a-f]{%d})\.txt)" % DIGEST_CHARS)


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_CHARS]


def find_digests(data: bytes) -> list[str]:
    """Return the digest of each `<digest>.txt` file name in `data`."""
    return [digest.decode() for digest in _FILE_NAME.findall(data)]


class Originals:
    def __init__(self, state_directory: Path) -> None:
        self.directory = state_directory / "originals"

    def get_path(self, digest: str) -> Path:
        return self.directory / f"{digest}.txt"

    def list_digests(self, known_digests: set[str]) -> Iterator[str]:
        """Yield the digest of each file that is in `known_digests` or whose content matches its name."""
        for path in self.directory.glob("[0-9a-f]" * DIGEST_CHARS + ".txt"):
            is_regular_file = path.is_file() and not path.is_symlink()
            if is_regular_file and (path.stem in known_digests or self.read_intact(path.stem) is not None):
                yield path.stem

    def read(self, digest: str) -> bytes | None:
        try:
            return self.get_path(digest).read_bytes()
        except FileNotFoundError:
            return None

    def read_intact(self, digest: str) -> bytes | None:
        """Return None unless the content matches `digest`: an agent can modify an original."""
        data = self.read(digest)
        return data if data is not None and compute_digest(data) == digest else None

    def check_free_space(self) -> str | None:
        """Return a warning if the file system's free space is below the reserve."""
        try:
            usage = shutil.disk_usage(self.directory if self.directory.exists() else self.directory.parent)
        except OSError:
            return None  # `save` reports an inaccessible directory.
        reserve_bytes = min(MAX_RESERVE_BYTES, usage.total * RESERVE_FRACTION)
        if usage.free >= reserve_bytes:
            return None
        return (
            f"Cutting is off: {self.directory} has {usage.free / 1e6:,.1f} MB free, below the"
            f" {reserve_bytes / 1e6:,.1f} MB required to save originals."
            " Free disk space or run `cachesafectl gc`."
        )

    def save(self, digest: str, data: bytes) -> None:
        """Write `data` under `digest`, and sync it to disk."""
        if self.read(digest) == data:
            return
        if not self.directory.is_dir():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_directory(self.directory.parent)
        replace_file(self.get_path(digest), data)
        sync_directory(self.directory)

    def delete(self, digest: str) -> None:
        self.get_path(digest).unlink(missing_ok=True)

    def list_temporary_files(self) -> list[Path]:
        """List the partial files of a killed daemon. Only the `StateLock` owner may delete them."""
        return list(self.directory.glob(TEMPORARY_FILE_GLOB))

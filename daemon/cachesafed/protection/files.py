"""Reading the user's files, within bounds, for overwrite protection."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

MAX_FILE_BYTES = 16 * 1024 * 1024
"""A larger file is not protected: a model cannot write one back."""

MAX_GLOB_MATCHES = 1000


class FileSignature(NamedTuple):
    """Changes whenever the file's content does."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def get_signature(path: str) -> FileSignature | None:
    """Return None unless `path` is a regular file of at most `MAX_FILE_BYTES`. A pipe would block a read."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_FILE_BYTES:
        return None
    return FileSignature(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def read_text(path: str, max_chars: int = MAX_FILE_BYTES) -> str:
    """Return up to `max_chars` of the regular file `path`, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read(max_chars)
    except OSError:
        return ""


def expand_patterns(patterns: Iterable[str]) -> Iterator[tuple[str, FileSignature]]:
    """Yield the real path and signature of each file that one of the glob `patterns` matches."""
    for pattern in patterns:
        matches = [pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True)
        for path in islice(matches, MAX_GLOB_MATCHES):
            real_path = os.path.realpath(path)
            # SQLite and JSON take only names that are valid UTF-8.
            if (signature := get_signature(path)) and real_path.encode(
                errors="replace"
            ).decode() == real_path:
                yield real_path, signature


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    return any(path == pattern or fnmatchcase(path, pattern.replace("**/", "*")) for pattern in patterns)

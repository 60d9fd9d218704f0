"""A small real file system, for tests of full and unmounted disks."""

import errno
import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def mount_tmpfs(path, size="8m"):
    """Mount a tmpfs of `size` at `path`, or skip the test if this user cannot mount."""
    path.mkdir(parents=True, exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill_disk(directory):
    """Append to a file in `directory` until the write fails with ENOSPC."""
    with (directory / "filler").open("ab", buffering=0) as file, pytest.raises(OSError) as raised:  # noqa: PT011, PT012
        while True:
            file.write(bytes(4096))
    assert raised.value.errno == errno.ENOSPC

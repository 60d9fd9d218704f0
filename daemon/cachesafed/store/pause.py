"""The pause flag: a file in the state directory, so it applies immediately and survives a restart."""

from pathlib import Path

FILE_NAME = "paused"


def is_paused(state_directory: Path) -> bool:
    return (state_directory / FILE_NAME).exists()


def set_paused(state_directory: Path, paused: bool) -> None:
    if paused:
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state_directory / FILE_NAME).touch(mode=0o600)
    else:
        (state_directory / FILE_NAME).unlink(missing_ok=True)

"""A user's DSH patch file, which is backed up before each edit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import MappingNode, SequenceNode

from cachesafe.places import get_dsh_home
from cachesafectl.failure import CommandError
from cachesafectl.harnesses.dsh import patch_text
from cachesafectl.harnesses.dsh.rows import BOM, PatchFileError, parse_rows
from cachesafectl.install.steps import Step, plan_write, write_atomically

FILE_NAME = "cordis.patch.yml"
_BACKUP_PREFIX = f"{FILE_NAME}.before-cachesafe-"


class PatchFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translate_errors():
            self._text = path.read_bytes().decode() if path.exists() else ""
            self.root: SequenceNode | None = parse_rows(self._text.removeprefix(BOM))

    @property
    def row(self) -> MappingNode | None:
        return patch_text.find_row(self.root)

    @property
    def has_configured_row(self) -> bool:
        return self.row is not None and any(key.value not in ("id", "name") for key, _ in self.row.value)

    def plan_add_row(self, plugin_path: Path) -> list[Step]:
        with self._translate_errors():
            edited_text = patch_text.insert_row(self._text, str(plugin_path))
        return self._plan_edit(f"add the cachesafe row to {self.path}", edited_text)

    def plan_remove_row(self) -> list[Step]:
        with self._translate_errors():
            edited_text = patch_text.remove_row(self._text)
        if edited_text == self._text:
            return []
        description = f"remove the cachesafe row from {self.path}"
        if any(
            backup.read_bytes() == edited_text.encode()
            for backup in self.path.parent.glob(f"{_BACKUP_PREFIX}*")
        ):
            return self._plan_edit(description, edited_text)
        if edited_text or self.path.is_symlink():
            return self._plan_edit(description, patch_text.ensure_list(edited_text))
        # The file held only the cachesafe row, and no backup shows that it predates `install`.
        return [*self._plan_backup(), Step(description, self.path.unlink)]

    def _plan_edit(self, description: str, edited_text: str) -> list[Step]:
        if edited_text == self._text:
            return []
        return [
            *self._plan_backup(),
            Step(description, lambda: write_atomically(self.path, edited_text.encode())),
        ]

    def _plan_backup(self) -> list[Step]:
        if not self.path.exists():
            return []
        backup = self.path.with_name(f"{_BACKUP_PREFIX}{time.time_ns() // 1_000_000}")
        return plan_write(f"back up {self.path.name} as {backup}", {backup: self._text.encode()})

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (PatchFileError, UnicodeDecodeError, OSError) as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
            raise CommandError(
                f"cannot use {self.path}: {cause}. Nothing was changed; correct the file and try again."
            ) from error


def get_patch_path(profile: str | None) -> Path:
    if profile is None:
        return get_dsh_home() / FILE_NAME
    if profile in ("", ".", "..") or "/" in profile:
        raise CommandError(f"{profile!r} is not a profile name. Use a name such as web, sdk or headless.")
    return get_dsh_home() / "profiles" / profile / FILE_NAME


def list_patch_paths() -> list[Path]:
    """Return the existing patch files: the home's, then each profile's."""
    return [*get_dsh_home().glob(FILE_NAME), *sorted(get_dsh_home().glob(f"profiles/*/{FILE_NAME}"))]


def list_files_with_row() -> list[PatchFile]:
    # Parse only the files that mention cachesafe, so that other invalid files cause no error.
    files = [PatchFile(path) for path in list_patch_paths() if b"cachesafe" in path.read_bytes()]
    return [file for file in files if file.row is not None]

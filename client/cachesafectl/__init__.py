"""The command line. Each module in `commands` is a thin wrapper over the sibling packages."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent.parent
"""The parent of `client/` and `systemd/`, which `install` copies from: in the wheel or the checkout."""

"""Real text of any size, mostly from the Python installation, which the cuts were not tuned on."""

import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

from tests.support.outputs import load_recorded_outputs


@cache
def load_sample_texts():
    stdlib_paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    imports = "import asyncio, http.server, unittest, xml.dom.minidom, sqlite_utils, jsonrpcserver, pytest"
    return {
        "log": subprocess.run([sys.executable, "-vv", "-c", imports], capture_output=True, text=True).stderr,
        "source": "".join(path.read_text() for path in stdlib_paths if not path.name.startswith("_")),
        "prose": "\n".join(topics.values()),
        "failures": "".join(output.text for output in load_recorded_outputs("development")),
    }


WORST_CASES = {
    "line ends": "\n",
    "one line": "x",
    "all errors": "error: ",
    "open escapes": "\x1b[1;",
    "progress updates": "10%\r",
    "astral": "😀 {n}\n",
    "distinct errors": "src/a{n}.c:{n}: error: bad {n}\n",
    "braces": '{{"k{n}":[{n}]}},',
}


def resize_text(text, chars):
    """Repeat or truncate `text` to exactly `chars` characters."""
    return (text * (chars // len(text) + 1))[:chars]


def make_worst_case(name, chars):
    pattern = WORST_CASES[name]
    return resize_text(
        "".join(pattern.format(n=n) for n in range(chars // 8)) if "{n}" in pattern else pattern, chars
    )

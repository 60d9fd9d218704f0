"""Recorded tool output, and builders of tool results in the harness's formats."""

import json
from pathlib import Path
from typing import NamedTuple

from cachesafe.wire import Source, get_text
from cachesafed.config import STOCK_BUDGET
from cachesafed.cut.body import parse_body
from cachesafed.cut.classifier import classify_result
from cachesafed.cut.guided import create_guided_cut

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
ORIGINAL = "/home/dev/.local/state/cachesafe/originals/0123456789abcdef0123456789abcdef.txt"


class RecordedOutput(NamedTuple):
    name: str
    command: str
    text: str
    expected_texts: list[str]


def load_recorded_outputs(group):
    for path in sorted((FIXTURES / "tool-outputs" / group).glob("*.json")):
        metadata = json.loads(path.read_bytes())
        text = path.with_suffix(".txt").read_bytes().decode()
        if metadata["exit"]:
            text = f"{text.removesuffix(chr(10))}\n[exit code: {metadata['exit']}]"
        yield RecordedOutput(path.stem, metadata["command"], text, metadata["needles"])


def make_blocks(text):
    return [{"type": "text", "text": text}]


def make_numbered_lines(count, label="row"):
    return "".join(f"{label} {number} of the output, with nothing to see\n" for number in range(1, count + 1))


def make_source_code(chars):
    template = "def step_{0}(rows):\n    total = sum(rows) + {0}\n    if total < 0:\n        return None\n\n"
    return "".join(template.format(number) for number in range(chars // 80))


def format_read_result(path, text, first=1):
    lines = text.removesuffix("\n").split("\n")
    body = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, first))
    footer = f"(End of file - total {first + len(lines) - 1} lines)"
    return f"<path>{path}</path>\n<type>file</type>\n<content>\n{body}\n\n{footer}\n</content>"


def make_source(tool="bash", arguments=None, **options):
    arguments = {"command": "make test"} if arguments is None else arguments
    return Source(session="s", call_id="c", tool=tool, arguments=arguments, **options)


def classify_command_output(text, command):
    return classify_result(parse_body(make_blocks(text), make_source(arguments={"command": command})))


def cut_content(content, *, kind=None, original=ORIGINAL, budget=STOCK_BUDGET, **call):
    """Return the guided cut of `content`, or None if no notice fits. Classify it if `kind` is None."""
    call = make_source(**call)
    body = parse_body(content, call)
    kind = kind or classify_result(body)
    cut = create_guided_cut(content, body, kind, call, original, budget)
    return cut and cut.content


def cut_text(text, **options):
    return get_text(cut_content(make_blocks(text), **options))

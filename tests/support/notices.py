"""Parse a notice from its text alone, as a model would."""

import json
import re
from pathlib import Path

from cachesafectl.harnesses.dsh.runner import make_read_call, make_shell_call
from tests.support.scripts import make_program_call

QUOTED = r'"(?:[^"\\\n]|\\.)*"'


def parse_original_path(cut):
    return Path(json.loads(re.search(rf"^Saved original: ({QUOTED})", cut, re.M)[1]))


def parse_retrieval_calls(cut, read=make_read_call, bash=make_shell_call):
    """Return the read-back calls in the notice, refusal or warning `cut`, built by `read` or `bash`."""
    call_pattern = r"((?:[Rr]ead (?:file_path|filePath|path)=|run `).*)"
    refusal_match = re.search(
        rf"cachesafe.* (?:in a later step|from the saved original): {call_pattern}", cut
    )
    call_text = (refusal_match or re.search(rf"^Saved original: .*\n.*? {call_pattern}\]$", cut, re.M))[1]
    pagination = re.search(r"\((\d+) such (?:read|run)s cover the gap; add (\d+) to", call_text)
    page_count, page_size = map(int, pagination.groups()) if pagination else (1, 0)
    if read_match := re.match(rf"[Rr]ead \w+=({QUOTED}) offset=(\d+) limit=(\d+)", call_text):
        path, offset, limit = json.loads(read_match[1]), int(read_match[2]), int(read_match[3])
        return [read(path, offset=offset + page * page_size, limit=limit) for page in range(page_count)]
    start, rest = re.match(r"run `tail -c \+(\d+) ([^`]*)`", call_text).groups()
    return [bash(f"tail -c +{int(start) + page * page_size} {rest}") for page in range(page_count)]


def parse_retrieval_programs(cut):
    """Return the `run_code` calls that the notice in `cut` gives for the omitted range."""
    code = re.search(r"run_code `([^`]*)`", cut)[1]
    if pagination := re.search(r"\((\d+) such \w+ cover the gap; add (\d+) to ", cut):
        start = re.search(r"(?:offset: |tail -c \+)(\d+)", code)
        offsets = [int(start[1]) + page * int(pagination[2]) for page in range(int(pagination[1]))]
        return [
            make_program_call(f"{code[: start.start(1)]}{offset}{code[start.end(1) :]}") for offset in offsets
        ]
    return [make_program_call(code)]


def parse_missing_range(cut):
    unit, first, last = re.search(r"Missing: (line|character)s? (\d+)(?:-(\d+))?", cut).groups()
    return unit, int(first), int(last or first)


def strip_notice(cut):
    return cut[re.search(r"^Saved original: (?:.*\]|.*\n.*\])\n", cut, re.M).end() :]


def parse_numbered_lines(result):
    return {int(number): line for number, line in re.findall(r"^(\d+): ([^\n]*)$", result, re.M)}

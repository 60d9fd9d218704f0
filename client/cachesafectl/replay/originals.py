"""Reverts the cuts in a session that ran with cachesafe, to reconstruct what stock would have sent.

Each cut result is replaced by its original. If the original is missing, the cut is padded to the size in its
notice. Read-backs are marked, because stock would not have made those calls.
"""

import os
from pathlib import Path

from cachesafe.wire import InnerCall
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.notices import ParsedNotice, parse_notice
from cachesafectl.replay.transcript import StepItem, ToolResultItem, Transcript
from cachesafed.api import Originals, get_argument, get_dialect, is_read_back, name_call

_MAX_PADDED_CHARS = 1_000_000
"""Larger than any result that a harness sends. Bounds the memory for a notice with a false size."""


def restore_originals(transcript: Transcript, state_directory: Path) -> tuple[int, int]:
    """Revert the cuts in `transcript`. Count the missing originals, and those among them of unknown size."""
    missing_count = unknown_size_count = 0
    for item in transcript.list_results():
        # If the guard cut a result, the log also contains its untruncated text.
        if not item.is_cut or item.logged_text != item.result.text:
            continue
        notice = parse_notice(item.logged_text)
        text = _read_original(notice, state_directory) if notice else None
        if text is None:
            chars = notice.original_chars if notice else None
            missing_count, unknown_size_count = missing_count + 1, unknown_size_count + (chars is None)
            text = item.logged_text.ljust(min(chars or 0, _MAX_PADDED_CHARS))
        item.result.text = text
        harness = HARNESSES[transcript.harness].select_version(item.result.harness_version)
        item.result.text = harness.truncate_result(item.result)
    _mark_read_backs(transcript)
    return missing_count, unknown_size_count


def _read_original(notice: ParsedNotice, state_directory: Path) -> str | None:
    """Read the original from the path in `notice`, or else from `state_directory`, and verify its digest."""
    digest = notice.original_path.stem
    for originals in (Originals(notice.original_path.parent.parent), Originals(state_directory)):
        path = originals.get_path(digest)
        if os.path.isfile(path) and os.access(path, os.R_OK) and (data := originals.read_intact(digest)):
            return data.decode(errors="replace")
    return None


def _mark_read_backs(transcript: Transcript) -> None:
    cut_files: set[str] = set()
    step, results = None, list[ToolResultItem]()
    repeat_names, previous_repeat_names = set[object](), set[object]()
    for item in transcript.items:
        if isinstance(item, StepItem):
            step, results = item, []
            repeat_names, previous_repeat_names = set(), repeat_names
        elif isinstance(item, ToolResultItem) and step:
            result = item.result
            dialect = get_dialect(transcript.harness, result.harness_version)
            call = InnerCall(tool=result.tool, arguments=result.arguments)
            file = str(get_argument(call, dialect.path_argument))
            name = name_call(call, dialect)
            item.is_read_back = name in previous_repeat_names or is_read_back(
                call, dialect, () if item.is_cut else cut_files
            )
            results.append(item)
            step.is_read_back = all(step_result.is_read_back for step_result in results)
            if item.is_cut and (notice := parse_notice(item.logged_text)) and notice.is_repeat:
                repeat_names.add(name)
            elif result.tool == dialect.read_tool and item.is_cut:
                cut_files.add(file)
            elif not item.is_read_back:
                cut_files.discard(file)  # After an edit, the model would read it again under stock too.

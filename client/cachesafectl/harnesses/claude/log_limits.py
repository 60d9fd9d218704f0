"""The limits under which a Claude Code log is replayed."""

import math
import re

from cachesafe.wire import ContextUsage
from cachesafectl.logs.entries import Result

_MIN_AUTO_COMPACT_WINDOW = 100_000

_SMALL_WINDOW, _DEFAULT_WINDOW, _LARGE_WINDOW = 200_000, 400_000, 1_000_000
_DEFAULT_WINDOW_MODEL = re.compile(r"claude-[a-z]+-(?:4-[7-9]|[5-9])(?!\d)")
"""Claude 4.7 and later. Other models have the small window, or the large one with the suffix `[1m]`."""

_MAX_INLINE_CHARS = {"Bash": 30_000, "PowerShell": 30_000, "Grep": 20_000, "Read": math.inf}
_DEFAULT_MAX_INLINE_CHARS = 50_000
_PREVIEW_CHARS = 2000


def infer_window(model: str, peak_tokens: int, *, has_auto_compaction: bool) -> int:
    """Return the window for which Claude Code compacts `model`, given the largest request's `peak_tokens`.

    An automatic compaction shows that the context was full, so it overrides the model's default.
    """
    if _DEFAULT_WINDOW_MODEL.search(model):
        windows, default_window = [_SMALL_WINDOW, _DEFAULT_WINDOW, _LARGE_WINDOW], _DEFAULT_WINDOW
    else:
        windows, default_window = [_SMALL_WINDOW, _LARGE_WINDOW], _LARGE_WINDOW if "[1m]" in model else 0
    min_tokens = peak_tokens if has_auto_compaction else max(peak_tokens, default_window)
    return next((window for window in windows if window >= min_tokens), min_tokens)


def get_default_context(window: int) -> ContextUsage:
    """Return the default settings. Below Claude Code's minimum `window`, keep its threshold's ratio."""
    is_supported = window >= _MIN_AUTO_COMPACT_WINDOW
    return ContextUsage(
        window=window, settings={} if is_supported else {"autoCompactThreshold": window * 2 // 3}
    )


def truncate_result(result: Result) -> str:
    """Return the preview that replaces `result` if it is long and successful, or else its text."""
    text = result.text
    if result.is_error or len(text) <= _MAX_INLINE_CHARS.get(result.tool, _DEFAULT_MAX_INLINE_CHARS):
        return text
    line_end = text.rfind("\n", _PREVIEW_CHARS // 2, _PREVIEW_CHARS)
    return (
        f"<persisted-output>\nOutput too large ({len(text) / 1024:.1f}KB)."
        f" Full output saved to: ~/.claude/projects/PROJECT/SESSION/tool-results/{result.call_id}.txt\n\n"
        f"Preview (first 2KB):\n{text[: line_end if line_end > 0 else _PREVIEW_CHARS]}\n"
        "...\n</persisted-output>"
    )

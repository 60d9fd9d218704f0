"""The input of the replay: the items that entered a session's context, in order, with no policy applied.

Rewrites and automatic summaries are not applied, because the simulation makes its own. Sizes are calibrated
to the bill: `chars_per_token` is fitted to the growth of the requests, and tokens without logged text (the
system prompt, tools, images, framing) become a step's `unlogged_tokens`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message, Reply, Result, Settings
from cachesafed.api import CHARS_PER_TOKEN

_CHARS_PER_TOKEN_RANGE = (0.5, 12.0)
"""The plausible ratios, from Chinese text to a gateway that scales its token counts down."""


@dataclass(slots=True)
class MessageItem:
    seq: int
    text: str
    is_from_user: bool


@dataclass(slots=True)
class StepItem:
    """A request, and the reply to it."""

    seq: int
    reply_text: str
    """The reply's text, or its reasoning if it has no text."""
    output_text: str
    """All model output: the text, the reasoning and the strings in the tool calls."""
    chars: int
    request: Entry
    unlogged_tokens: float = 0
    is_read_back: bool = False
    """True if all of the step's tool calls are read-backs."""


@dataclass(slots=True)
class ToolResultItem:
    seq: int
    result: Result
    """The result as stock would send it."""
    logged_text: str
    """The text that was actually sent."""
    is_cut: bool = False
    is_read_back: bool = False


@dataclass(slots=True)
class SummaryItem:
    seq: int
    context_tokens: float = 0
    """The context size before the summary, which distinguishes manual from automatic summaries."""


@dataclass(slots=True)
class BranchItem:
    seq: int
    last_retained_seq: int


@dataclass(slots=True)
class EditItem:
    """Later requests send `text` instead of the item at `target_seq`, under every policy."""

    seq: int
    target_seq: int
    text: str


@dataclass(slots=True)
class ForkItem:
    """The fork boundary: earlier items are inherited, and were billed to the parent session."""

    seq: int


@dataclass(slots=True)
class ResumeItem:
    """A new process continues the session, so the plugin starts a new `context_id`."""

    seq: int


type Item = (
    MessageItem | StepItem | ToolResultItem | SummaryItem | BranchItem | EditItem | ForkItem | ResumeItem
)


@dataclass
class Transcript:
    session: str
    harness: str
    log_version: int
    items: list[Item] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    chars_per_token: float = CHARS_PER_TOKEN
    summary_chars: list[int] = field(default_factory=list)
    peak_tokens: int = 0
    """The largest input token count that was not followed by a compaction."""

    def list_steps(self) -> list[StepItem]:
        return [item for item in self.items if isinstance(item, StepItem)]

    def list_results(self) -> list[ToolResultItem]:
        return [item for item in self.items if isinstance(item, ToolResultItem)]


@dataclass
class _Growth:
    """The characters and tokens added between the previous request and that of `step`."""

    step: StepItem
    chars: int
    tokens: int


class TranscriptBuilder:
    def __init__(self, session: str, harness: str, log_version: int) -> None:
        self._transcript = Transcript(session, harness, log_version)
        self._fresh_results: dict[int, ToolResultItem] = {}
        self._growths: list[_Growth] = []
        self._summaries: list[tuple[SummaryItem, int, int]] = []
        self._input_tokens = self._new_chars = 0
        self._is_append_only = True

    def tee_entries(self, log: Iterable[Entry]) -> Iterator[Entry]:
        """Add each entry of `log` to the transcript and yield it, so that two consumers share one pass."""
        for entry in log:
            self._process_entry(entry)
            yield entry

    def finish(self) -> Transcript:
        """Calibrate the token counts and return the transcript."""
        transcript = self._transcript
        chars_per_token = transcript.chars_per_token = _fit_chars_per_token(self._growths[1:])
        for growth in self._growths:
            growth.step.unlogged_tokens = growth.tokens - growth.chars / chars_per_token
        for summary, tokens, chars in self._summaries:
            summary.context_tokens = tokens + chars / chars_per_token
        return transcript

    def _process_entry(self, entry: Entry) -> None:
        if entry.reason == entries.RESUME:
            self._add_item(ResumeItem(entry.seq))
        match entry.content:
            case Settings() as settings:
                for name, value in msgspec.structs.asdict(settings).items():
                    if value:
                        setattr(self._transcript.settings, name, value)
            case Message(text) if entry.type == entries.CONTEXT_EDIT:
                self._add_item(EditItem(entry.seq, entry.replaces or 0, text))
                self._is_append_only = False
            case Message(text, is_from_user):
                self._add_item(MessageItem(entry.seq, text, is_from_user), len(text))
            case Reply() as reply:
                self._process_reply(entry, reply)
            case Result() as result:
                self._process_result(entry, result)
            case None:
                self._process_history_change(entry)

    def _process_history_change(self, entry: Entry) -> None:
        if entry.type == entries.SUMMARY:
            summary = SummaryItem(entry.seq)
            self._summaries.append((summary, self._input_tokens, self._new_chars))
            self._transcript.summary_chars.append(entry.chars or 0)
            self._add_item(summary)
            self._is_append_only = False
        elif entry.type == entries.BRANCH:
            self._add_item(BranchItem(entry.seq, entry.replaces or 0))
            self._is_append_only = False
        elif entry.inherited:
            self._add_item(ForkItem(entry.seq))

    def _process_reply(self, entry: Entry, reply: Reply) -> None:
        calls_json = msgspec.json.encode(reply.arguments).decode()
        output_text = "\n".join([reply.text, reply.reasoning, *_collect_strings(reply.arguments)])
        chars = len(reply.text) + len(reply.reasoning) + len(calls_json)
        step = StepItem(
            entry.seq,
            reply.text or reply.reasoning,
            output_text,
            chars,
            msgspec.structs.replace(entry, content=None),
        )
        if tokens := entry.input_tokens:
            if not self._growths or (self._is_append_only and tokens >= self._input_tokens):
                self._growths.append(_Growth(step, self._new_chars, tokens - self._input_tokens))
                self._transcript.peak_tokens = max(self._transcript.peak_tokens, self._input_tokens)
            self._input_tokens, self._new_chars, self._is_append_only = tokens, 0, True
        self._fresh_results.clear()
        self._add_item(step, chars)

    def _process_result(self, entry: Entry, result: Result) -> None:
        if entry.replaces is None:
            self._fresh_results[entry.seq] = ToolResultItem(entry.seq, result, result.text, entry.is_cut)
            self._add_item(self._fresh_results[entry.seq], len(result.text))
            return
        self._is_append_only = False
        # If the guard cut a fresh result, only the cut was ever sent.
        if entry.is_cut and (fresh_result := self._fresh_results.get(entry.replaces)):
            fresh_result.logged_text, fresh_result.is_cut = result.text, True

    def _add_item(self, item: Item, chars: int = 0) -> None:
        self._transcript.items.append(item)
        self._new_chars += chars


def _collect_strings(arguments: Any) -> list[str]:
    strings, pending = [], [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            strings.append(value)
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
    return strings


def _fit_chars_per_token(growths: list[_Growth]) -> float:
    """Fit the ratio to `growths` by least squares, which favours the large steps that a policy would cut."""
    weighted_tokens = sum(growth.chars * growth.tokens for growth in growths)
    ratio = sum(growth.chars**2 for growth in growths) / weighted_tokens if weighted_tokens else 0
    min_ratio, max_ratio = _CHARS_PER_TOKEN_RANGE
    return ratio if min_ratio <= ratio <= max_ratio else CHARS_PER_TOKEN

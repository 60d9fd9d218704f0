"""What the daemon remembers of each model context: line hashes and call names, in bounded memory."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from cachesafe.wire import Source
from cachesafed.repeats.matching import HASH_BYTES, SourceLines
from cachesafed.repeats.naming import CallName

MAX_CONTEXTS = 256
MAX_TOTAL_LINE_COUNT = 2_500_000

MAX_CONTEXT_LINE_COUNT = 20_000
"""About 200,000 tokens of source code, in 190 KB."""

MAX_CONTEXT_SOURCE_COUNT = 100
MAX_STEP_CALL_COUNT = 100


class ShownText(NamedTuple):
    """A source: a result, or the content of a write, that is in the context literally."""

    name: CallName
    lines: SourceLines
    first_line: int
    path_keys: tuple[int, ...]
    """The hashes of the paths that its call names."""


@dataclass
class Step:
    number: int | None = None
    calls: list[tuple[CallName, int]] = field(default_factory=list)
    """The name and the text's hash of each result that is not a repeat."""
    sources: list[ShownText] = field(default_factory=list)
    repeat_ids: dict[int, int] = field(default_factory=dict)
    """The ledger id of each repeat, by the hash of its call's name."""
    has_failed_edit: bool = False


@dataclass
class Context:
    sources: list[ShownText] = field(default_factory=list)
    """Of the steps before `step`, oldest first."""
    step: Step = field(default_factory=Step)
    previous_step: Step = field(default_factory=Step)
    line_count: int = 0
    """Of all sources, as of the latest addition."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def enter_step(self, number: int | None) -> None:
        """Start a new step unless `number` is the current one's. A call with no number is its own step."""
        if number is None or number != self.step.number:
            self.sources += self.step.sources
            self.step.sources, self.step.calls = [], []
            self.previous_step, self.step = self.step, Step(number)

    def add_result(self, name: CallName, text_key: int, source: ShownText | None) -> None:
        """Replace the sources whose names match `name` by `source`. `text_key` is the hash of its text."""
        step = self.step
        for sources in (self.sources, step.sources):
            sources[:] = [other for other in sources if not other.name.matches(name)]
        if len(step.calls) >= MAX_STEP_CALL_COUNT:
            return
        # Parallel results may be logged in any order, so which of them is the last is unknown.
        if source and all(key == text_key or not source.name.matches(other) for other, key in step.calls):
            step.sources.append(source)
        step.calls.append((name.truncate_subject(), text_key))
        if source is None:
            return
        line_count = sum([len(other.lines.hashes) for other in self.sources + step.sources]) // HASH_BYTES
        while (
            line_count > MAX_CONTEXT_LINE_COUNT or len(self.sources + step.sources) > MAX_CONTEXT_SOURCE_COUNT
        ):
            line_count -= (self.sources or step.sources).pop(0).lines.line_count
        self.line_count = line_count

    def record_failed_edit(self, path_keys: tuple[int, ...]) -> None:
        """Forget the sources about `path_keys`, or all if it is empty: the model misremembered the text."""
        self.step.has_failed_edit = True
        for sources in (self.sources, self.step.sources):
            sources[:] = [
                other for other in sources if path_keys and set(path_keys).isdisjoint(other.path_keys)
            ]


class ContextCache:
    """The most recently used contexts. Losing one only means that its next results are sent in full."""

    def __init__(self) -> None:
        self._contexts: dict[tuple[str, str | None, str | None], Context] = {}
        self._lock = threading.Lock()

    def get_context(self, source: Source) -> Context:
        key = source.session, source.home, source.context_id
        with self._lock:
            context = self._contexts[key] = self._contexts.pop(key, Context())
            line_count = sum([other.line_count for other in self._contexts.values()])
            while len(self._contexts) > MAX_CONTEXTS or line_count > MAX_TOTAL_LINE_COUNT:
                line_count -= self._contexts.pop(next(iter(self._contexts))).line_count
        return context

    def evict_session(self, source: Source) -> None:
        with self._lock:
            for key in [key for key in self._contexts if key[:2] == (source.session, source.home)]:
                del self._contexts[key]

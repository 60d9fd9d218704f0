"""The cutter's entry point for repeats: keeps the contexts, and starts the comparison of each result."""

from cachesafe.wire import FirstPass, Source
from cachesafed.config import Config
from cachesafed.parsed_result import ParsedResult
from cachesafed.repeats.comparison import Comparison
from cachesafed.repeats.history import ContextCache
from cachesafed.rules.read_back import ReadBack
from cachesafed.store import cuts
from cachesafed.store.database import Ledger


class RepeatDetector:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._contexts = ContextCache()

    def start_comparison(
        self, call: FirstPass, result: ParsedResult, config: Config, *, is_retrieval: bool
    ) -> Comparison | None:
        """Return None if repeats are off. Record `call` as a read-back if it asks again for a repeat.

        With `is_retrieval`, `call` reads omitted text, so `result` is not replaced by a repeat.
        """
        if call.context_id is None:
            return None
        if not config.allows_repeats:
            self.evict_session(call)  # A reference to the last call would miss this one.
            return None
        comparison = Comparison(call, result, self._contexts.get_context(call), is_retrieval=is_retrieval)
        if comparison.requested_repeat_id is not None:
            read_back = ReadBack(len(result.text[: call.stock_chars]))
            for cut in self._ledger.read(cuts.fetch_recent_cuts, call):
                if cut.id == comparison.requested_repeat_id:
                    self._ledger.write(cuts.insert_read_back, cut, read_back)
        return comparison

    def evict_session(self, source: Source) -> None:
        """Forget the contexts of the session of `source`, whose results are then no longer sources."""
        self._contexts.evict_session(source)

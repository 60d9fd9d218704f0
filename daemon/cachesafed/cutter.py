"""Applies admission to a result: collects the inputs, evaluates the rules, cuts, and saves the original."""

import logging
import math
import threading
from functools import partial

import msgspec

from cachesafe.wire import Admission, Block, CutDetails, FirstPass, Reason, Source, get_text
from cachesafed.config import STOCK_BUDGET, Budget, Config
from cachesafed.cut.excerpt import Cut
from cachesafed.cut.guided import create_guided_cut
from cachesafed.cut.notice import NOTICE_PREFIX, REPEAT_PREFIX
from cachesafed.cut.retrieval import NoRetrievalToolError
from cachesafed.cut.stock import create_stock_cut
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import list_calls
from cachesafed.parsed_result import ParsedResult
from cachesafed.protection.protector import Protector
from cachesafed.protection.tracker import SavedCut
from cachesafed.repeats.comparison import Comparison
from cachesafed.repeats.detector import RepeatDetector
from cachesafed.rules import admission, read_back
from cachesafed.rules.back_off import MISS_THRESHOLD, find_back_off
from cachesafed.rules.cut_record import CutRecord, CutTrigger
from cachesafed.rules.line_ranges import get_printed_file, parse_line_range
from cachesafed.store import cuts, originals
from cachesafed.store.database import Ledger, get_time_ms

MAX_OPEN_STEPS = 1000
"""Far above the number of sessions that are in a step at the same time."""

logger = logging.getLogger(__name__)


class _StepTokenCounter:
    """Sums the tokens of the results in each session's current step."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str | None, int], float] = {}
        self._lock = threading.Lock()

    def add_tokens(self, source: Source, tokens: float) -> float:
        if source.step is None:
            return tokens
        key = source.session, source.home, source.step
        with self._lock:
            total = self._totals[key] = self._totals.get(key, 0) + tokens
            if len(self._totals) > MAX_OPEN_STEPS:
                del self._totals[next(iter(self._totals))]
        return total


class Cutter:
    def __init__(self, ledger: Ledger, store: originals.Originals) -> None:
        self._ledger = ledger
        self._originals = store
        self._directory_in_json = msgspec.json.encode(str(store.directory))[1:-1]
        self._step_tokens = _StepTokenCounter()
        self._repeats = RepeatDetector(ledger)
        self.protector = Protector(ledger, store)
        self.save_error: str | None = None
        """The error of the latest attempt to save an original, or None if it succeeded."""

    def first_pass(self, call: FirstPass, config: Config, *, is_paused: bool = False) -> Admission:
        """Decide on a result that is about to enter the log, and record what it shows the model."""
        config = config.rename_tools(get_source_dialect(call).renamed_tools)
        result = ParsedResult(call, call.content)
        # What a program reads in code mode never reaches the model.
        original = None if call.nested else self._find_named_original(call)
        names_original = original is not None or self._names_directory(call)
        is_retrieval = self._record_read_back(call, result, original) or names_original
        warning = self.protector.detect_losses(call)
        comparison = self._repeats.start_comparison(call, result, config, is_retrieval=is_retrieval)
        outcome = "paused" if is_paused else self._admit_new_result(call, result, config, warning, comparison)
        outcome = self._enforce_deadline(call, outcome)
        saved = None if isinstance(outcome, str) else outcome
        self.protector.record_result(call, saved, original)
        if comparison:
            comparison.record_outcome(saved, may_have_prefix=names_original or bool(warning))
        return self._create_admission(outcome, warning)

    def cut_under_pressure(self, source: Source, content: list[Block], config: Config) -> list[Block] | None:
        """Return the cut that the guard offers for a fresh result when no room is left, if any."""
        outcome = self._admit(ParsedResult(source, content), config, "guard", admission.RoomUsage())
        return self._offer_replacement(source, outcome)

    def cut_as_last_resort(self, source: Source, content: list[Block], config: Config) -> list[Block] | None:
        """Return a cut no larger than the stock pruner's, ignoring every exemption, if one is smaller."""
        text = get_text(content)
        digest = self._find_original_digest(text)
        min_chars = 0 if digest else min(config.get_budget().threshold_chars, STOCK_BUDGET.threshold_chars)
        # A cut of a cut would have two notices. With images, the original would lose their positions.
        if digest and len(content) == 1 and (original := self._originals.read_intact(digest)):
            content = [{**content[0], "text": original.decode()}]
            # The cut of an unfiltered read keeps the harness's wrapper before its notice.
            source = msgspec.structs.replace(
                source, filtered=source.filtered and text.startswith(NOTICE_PREFIX)
            )
        # A retrieval call that the agent cannot make is still better than a session that cannot continue.
        tools = None if source.tools is None else [*source.tools, get_source_dialect(source).shell_tool]
        source = msgspec.structs.replace(source, tools=tools, stock_chars=len(text))
        result = ParsedResult(source, content)
        for budget in admission.get_overflow_budgets(config):
            if len(text) <= max(min_chars, budget.threshold_chars):
                break
            outcome = self._cut(result, budget, config, "last_resort")
            if outcome != "no room":
                return self._offer_replacement(source, outcome)
        return None

    def _offer_replacement(self, source: Source, outcome: SavedCut | Reason) -> list[Block] | None:
        if isinstance(outcome, str):
            return None
        self._repeats.evict_session(source)  # The replaced result may be a source of repeats.
        if source.cwd is not None:
            self.protector.record_replacement(source, outcome)
        return outcome.cut.content

    def _enforce_deadline(self, call: FirstPass, outcome: SavedCut | Reason) -> SavedCut | Reason:
        """Revoke `outcome` if the deadline of `call` has passed: the plugin has sent the result uncut."""
        if get_time_ms() <= (call.deadline or math.inf):
            return outcome
        self._repeats.evict_session(call)
        if isinstance(outcome, str):
            return outcome
        self._ledger.write(cuts.delete_cut, outcome.id)
        return "unavailable"

    def _create_admission(self, outcome: SavedCut | Reason, warning: str) -> Admission:
        if isinstance(outcome, str):
            return Admission(None, outcome, warning=warning or None)
        path = str(self._originals.get_path(outcome.result.digest))
        details = CutDetails(path, outcome.result.body.file, outcome.cut.omitted, outcome.is_shared)
        return Admission(outcome.cut.content, "repeated" if outcome.is_repeat else "cut", details)

    def _admit_new_result(
        self,
        call: FirstPass,
        result: ParsedResult,
        config: Config,
        warning: str,
        comparison: Comparison | None,
    ) -> SavedCut | Reason:
        if not config.first_pass:
            return "first pass off"
        if call.nested and not config.include_nested:
            return "nested"
        tokens = admission.estimate_tokens(result.text[: call.stock_chars])
        room = get_source_dialect(call).compute_room(call.context) if call.context else call.room
        step_tokens = self._step_tokens.add_tokens(call, tokens)
        room_usage = admission.compute_room_usage(tokens, step_tokens, room or 0)
        remaining_tokens = math.inf if room is None else room - step_tokens
        repeat = (
            comparison.create_repeat(config, self._originals, remaining_tokens, warning)
            if comparison
            else None
        )
        outcome = self._admit(result, config, "first_pass", room_usage, warning, repeat)
        if isinstance(outcome, SavedCut):
            self._step_tokens.add_tokens(
                call, admission.estimate_tokens(get_text(outcome.cut.content)) - tokens
            )
        return outcome

    def _admit(
        self,
        result: ParsedResult,
        config: Config,
        trigger: CutTrigger,
        room_usage: admission.RoomUsage,
        warning: str = "",
        repeat: Cut | None = None,
    ) -> SavedCut | Reason:
        """Prefer `repeat`, which loses nothing, unless it exceeds the budget to which the result is cut."""
        threshold_chars = config.get_budget(result.tool).threshold_chars
        repeat_chars = len(get_text(repeat.content)) if repeat else math.inf
        # No budget is below both the threshold and the size that the harness sends, which a repeat fits.
        if repeat and repeat_chars <= threshold_chars:
            return self._save_cut(result, repeat, trigger, is_repeat=True)
        if len(result.text) <= threshold_chars:
            return "small"
        source = result.source
        # One miss more than the threshold extends the back-off, and earlier ones change nothing.
        latest_cuts = self._ledger.read(cuts.fetch_latest_cuts, source, result.kind, MISS_THRESHOLD + 1)
        back_off = find_back_off(latest_cuts, result.kind)
        inputs = admission.AdmissionInput(
            kind=result.kind,
            char_count=len(result.text),
            line_count=result.body.line_count,
            room_usage=room_usage,
            references_original=self._names_directory(source)
            or self._find_named_original(source) is not None,
            is_cut=self._find_original_digest(result.text) is not None,
            back_off=back_off,
            fetch_recent_cuts=partial(self._ledger.read, cuts.fetch_recent_cuts, source),
        )
        decision = admission.decide_admission(source, inputs, config)
        max_chars = decision.threshold_chars if isinstance(decision, Budget) else math.inf
        if repeat and repeat_chars <= max_chars:
            return self._save_cut(result, repeat, trigger, is_repeat=True)
        if isinstance(decision, Budget):
            try:
                return self._cut(result, decision, config, trigger, warning)
            except NoRetrievalToolError:
                return "out of reach"
        if decision == "backed off" and back_off:
            self._ledger.write(cuts.update_cut, back_off.latest_cut, passed=back_off.latest_cut.passed + 1)
        return decision

    def _cut(
        self, result: ParsedResult, budget: Budget, config: Config, trigger: CutTrigger, warning: str = ""
    ) -> SavedCut | Reason:
        if config.cut == "guided":
            path = str(self._originals.get_path(result.digest))
            cut = create_guided_cut(
                result.content, result.body, result.kind, result.source, path, budget, warning
            )
        else:
            cut = create_stock_cut(result.content, result.body, budget, warning)
        return "no room" if cut is None else self._save_cut(result, cut, trigger)

    def _save_cut(
        self, result: ParsedResult, cut: Cut, trigger: CutTrigger, *, is_repeat: bool = False
    ) -> SavedCut | Reason:
        # The last resort may use the disk reserve: without its cut, the session cannot continue.
        if trigger != "last_resort" and self._originals.check_free_space():
            return "unsaved"
        # The ledger row comes first, so that `gc` cannot delete the file.
        cut_id = self._ledger.write(
            cuts.insert_cut, result.source, _create_record(result, cut, trigger, is_repeat)
        )
        is_shared = self._originals.get_path(result.digest).exists()
        if not self._save_original(result.digest, result.text.encode()):
            self._ledger.write(cuts.delete_cut, cut_id)
            return "unsaved"
        return SavedCut(cut_id, cut, result, is_repeat, is_shared)

    def _save_original(self, digest: str, data: bytes) -> bool:
        try:
            self._originals.save(digest, data)
        except OSError as error:
            message = f"Cannot save originals in {self._originals.directory}: {error.strerror}."
            if message != self.save_error:
                logger.warning("%s Results are not cut.", message)
            self.save_error = message
            return False
        self.save_error = None
        return True

    def _record_read_back(
        self, call: FirstPass, result: ParsedResult, original: tuple[str, str] | None
    ) -> bool:
        """Return whether `call` reads what a cut omitted, and record that."""
        if call.is_error or call.nested:
            return False
        dialect = get_source_dialect(call)
        line_range = next(
            filter(None, (parse_line_range(inner_call, dialect) for inner_call in list_calls(call))), None
        )
        if original is None and line_range is None:
            return False
        digest, original_text = original or (None, "")
        body = result.body
        read = read_back.locate_read_back(body, line_range, original_text)._replace(chars=len(result.text))
        paths = [body.file] if body.file else line_range.paths if line_range else []
        if cut := read_back.find_source_cut(
            self._ledger.read(cuts.fetch_recent_cuts, call), digest, paths, read
        ):
            read_backs = self._ledger.write(cuts.insert_read_back, cut, read)
            self._ledger.write(cuts.update_cut, cut, read_in_full=read_back.is_read_in_full(cut, read_backs))
        return cut is not None

    def _names_directory(self, source: Source) -> bool:
        """Return whether the arguments of `source` contain the directory of the originals."""
        return self._directory_in_json in _encode_arguments(source)

    def _find_named_original(self, source: Source) -> tuple[str, str] | None:
        """Return the digest and text of the first saved original that the arguments of `source` name."""
        for digest in originals.find_digests(_encode_arguments(source)):
            if (data := self._originals.read(digest)) is not None:
                return digest, data.decode(errors="replace")
        return None

    def _find_original_digest(self, text: str) -> str | None:
        """Return the digest of the original if `text` is a cut. Output that quotes a notice is not one."""
        if NOTICE_PREFIX not in text and REPEAT_PREFIX not in text:
            return None
        return self._ledger.read(cuts.find_original_digest, originals.compute_digest(text.encode()))


def _encode_arguments(source: Source) -> bytes:
    return msgspec.json.encode([source.arguments, source.inner_calls])


def _create_record(result: ParsedResult, cut: Cut, trigger: CutTrigger, is_repeat: bool) -> CutRecord:
    source, body, text = result.source, result.body, get_text(cut.content)
    has_lines = cut.omitted_span.start < cut.omitted_span.end and not body.has_long_lines
    return CutRecord(
        call_id=source.call_id,
        step=source.step,
        tool=source.tool,
        kind="repeat" if is_repeat else result.kind,
        made_by=trigger,
        time=get_time_ms(),
        original=result.digest,
        digest=originals.compute_digest(text.encode()),
        file=body.file or get_printed_file(source, get_source_dialect(source)),
        chars_before=len(result.text),
        stock_chars=min(source.stock_chars or len(result.text), len(result.text)),
        chars_after=len(text),
        gap_chars=cut.omitted_span.end - cut.omitted_span.start or len(body.text),
        gap_first_line=body.get_line_number(cut.omitted_span.start) if has_lines else None,
        gap_last_line=body.get_line_number(cut.omitted_span.end - 1) if has_lines else None,
        # A cut for the guard or the last resort is only an offer, until the log shows it.
        applied=trigger == "first_pass",
    )

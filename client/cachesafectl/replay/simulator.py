"""Simulates the requests of a session under a policy.

Each result enters the context as the policy admits it. Before each request, the harness's compaction policy
runs: at its threshold it prunes, and then summarises if the context is still too large. Requests are billed
on an ideal prefix cache, which includes replies and never expires.

The model's replies come from the log, so the harm of a cut is an estimate. If a step references text that is
not in its context, each source result costs one extra request: the context, a short tool call, and the lines
around each reference. Text that the model read but did not reference is not counted, so the estimate is a
lower bound.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import mean

from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Entry
from cachesafectl.replay.context import Context, ContextPart, ResultPart
from cachesafectl.replay.policies import AdmittedText, Policy, StepContext
from cachesafectl.replay.read_backs import build_read_backs
from cachesafectl.replay.references import Reference
from cachesafectl.replay.transcript import (
    BranchItem,
    EditItem,
    ForkItem,
    MessageItem,
    ResumeItem,
    StepItem,
    SummaryItem,
    ToolResultItem,
    Transcript,
)
from cachesafectl.report.prices import Price
from cachesafed.api import MAX_ASSISTANT_CHARS, CompactionPolicy, get_dialect

HARNESS_CHARS_PER_TOKEN = 4
"""The harnesses' estimate, for text that the provider has not yet counted."""
EXTRA_REQUEST_OUTPUT_TOKENS = 150
DEFAULT_SUMMARY_CHARS = 6000
SUMMARY_INSTRUCTION_TOKENS = 600
MAX_PROMPT_TOKENS = 50_000
"""Unlogged tokens of the first request above this limit count as history, which a summary can remove."""
MANUAL_SUMMARY_FRACTION = 0.75
"""A summary logged below this fraction of the threshold was manual, so every policy makes it."""
CUSTOM_THRESHOLD_RATIO = 1.05
"""If the context exceeded this multiple of the default threshold, the user has raised the threshold."""

type PriceLookup = Callable[[Entry, int], Price]
"""Returns the price of a logged request, given a simulated input token count."""


@dataclass
class ResultOutcome:
    """How one result was admitted, and the read-backs that it caused."""

    item: ToolResultItem
    text: str
    reason: str
    step: int
    extra_requests: int = 0
    fetched_chars: int = 0


@dataclass
class ReplayOutcome:
    cost: float = 0
    input_tokens: float = 0
    steps: int = 0
    extra_requests: int = 0
    summaries: int = 0
    cut_seqs: set[int] = field(default_factory=set)
    """The results that were cut before being sent, including repeats."""
    rewrites: int = 0
    """The number of delivered results that the pruner rewrote."""
    had_pressure: bool = False
    result_outcomes: dict[int, ResultOutcome] = field(default_factory=dict)

    @property
    def cuts(self) -> int:
        return len(self.cut_seqs)


class UnguardedPolicy(Policy):
    """Repeats the cuts of `outcome` without the guard, to measure the saving from refused rewrites."""

    def __init__(self, policy: Policy, outcome: ReplayOutcome) -> None:
        self.makes_logged_read_backs = policy.makes_logged_read_backs
        self._result_outcomes = outcome.result_outcomes

    def admit_result(self, item: ToolResultItem, step_context: StepContext) -> AdmittedText:
        return AdmittedText(self._result_outcomes[item.seq].text, self._result_outcomes[item.seq].reason)


@dataclass
class Replay:
    """One session's inputs to the simulation, reusable for several policies."""

    transcript: Transcript
    references: dict[int, list[Reference]]
    get_price: PriceLookup
    logged_window: int
    peak_tokens: int = 0
    """The largest context that the session reached on `logged_window` without compaction."""
    rereads_whole_results: bool = False
    """True if an extra request reads the whole result again, instead of the lines around each reference."""

    def simulate(self, policy: Policy, window: int | None = None) -> ReplayOutcome:
        """Simulate the session under `policy`, on `window` or else on `logged_window`."""
        return _Simulation(self, policy, window or self.logged_window).run()

    def get_compaction_policy(self, window: int) -> CompactionPolicy:
        transcript = self.transcript
        harness = HARNESSES[transcript.harness].select_version(transcript.log_version)
        context = harness.get_default_context(window, transcript.settings, transcript.log_version)
        dialect = get_dialect(harness.name, harness.major_version)
        policy = dialect.get_compaction_policy(context) or CompactionPolicy(window)
        if window == self.logged_window and self.peak_tokens > CUSTOM_THRESHOLD_RATIO * policy.threshold:
            return policy._replace(threshold=self.peak_tokens + 1)
        return policy


class _Simulation:
    def __init__(self, replay: Replay, policy: Policy, window: int) -> None:
        self._replay, self._policy = replay, policy
        transcript = self._transcript = replay.transcript
        self._compaction = replay.get_compaction_policy(window)
        self._logged_compaction = replay.get_compaction_policy(replay.logged_window)
        self._harness = HARNESSES[transcript.harness].select_version(transcript.log_version)
        self._context = Context(transcript.chars_per_token)
        self._outcome = ReplayOutcome()
        self._step_context = StepContext(0, 0, "", "", None, "0")
        self._user_text = self._assistant_text = ""
        self._has_pending_manual_summary = False
        self._token_estimate_offset = 0.0

    def run(self) -> ReplayOutcome:
        context = self._context
        for item in self._transcript.items:
            match item:
                case StepItem() | ToolResultItem() if (
                    item.is_read_back and not self._policy.makes_logged_read_backs
                ):
                    pass
                case StepItem():
                    self._simulate_step(item)
                case ToolResultItem():
                    self._admit_result(item)
                case MessageItem():
                    self._user_text = item.text if item.is_from_user else self._user_text
                    context.append(ContextPart(item.seq, len(item.text)))
                case SummaryItem() if (
                    item.context_tokens < MANUAL_SUMMARY_FRACTION * self._logged_compaction.threshold
                ):
                    self._has_pending_manual_summary = True
                case BranchItem():
                    context.branch_from(item.last_retained_seq)
                case EditItem():
                    context.apply_edit(item)
                case ResumeItem():
                    context.generation += 1
                case ForkItem():
                    context.generation += 1
                    self._outcome = ReplayOutcome(result_outcomes=self._outcome.result_outcomes)
        return self._outcome

    def _admit_result(self, item: ToolResultItem) -> None:
        step_context = self._step_context._replace(context_id=str(self._context.generation))
        text, reason = self._policy.admit_result(item, step_context)
        self._outcome.result_outcomes[item.seq] = ResultOutcome(item, text, reason, self._outcome.steps)
        if reason in ("cut", "repeated"):
            self._outcome.cut_seqs.add(item.seq)
        self._context.append(ResultPart(item.seq, len(text), item=item, text=text))

    def _simulate_step(self, step: StepItem) -> None:
        context = self._context
        self._compact_context(step)
        unlogged_tokens = step.unlogged_tokens
        if self._step_context.step == 0:
            context.fixed_tokens = min(max(unlogged_tokens, 0), MAX_PROMPT_TOKENS)
            unlogged_tokens -= context.fixed_tokens
        context.append(ContextPart(step.seq, 0, unlogged_tokens))
        if not self._policy.makes_logged_read_backs:
            self._simulate_read_backs(step)
        if step.reply_text:
            self._assistant_text = f"{self._assistant_text}\n{step.reply_text}".lstrip()[
                -MAX_ASSISTANT_CHARS:
            ]
        self._send_request(step, step.chars, step.request.output_tokens)
        self._outcome.steps += not step.is_read_back
        self._outcome.extra_requests += step.is_read_back

    def _simulate_read_backs(self, step: StepItem) -> None:
        """Simulate one request for each result whose text `step` references but the context lacks."""
        missing_by_source_seq: defaultdict[int, list[Reference]] = defaultdict(list)
        for reference in self._replay.references.get(step.seq, ()):
            if not self._context.has_reference(reference):
                missing_by_source_seq[reference.source_seqs[-1]].append(reference)
        for seq, references in missing_by_source_seq.items():
            result_outcome = self._outcome.result_outcomes[seq]
            call_chars = round(EXTRA_REQUEST_OUTPUT_TOKENS * self._transcript.chars_per_token)
            self._send_request(step, call_chars, EXTRA_REQUEST_OUTPUT_TOKENS)
            self._outcome.extra_requests += 1
            result_outcome.extra_requests += 1
            item = result_outcome.item
            targets = None if self._replay.rereads_whole_results else references
            for read in build_read_backs(targets, item.result, result_outcome.text, self._harness.name):
                self._policy.record_read_back(read, self._step_context)
                self._context.append(ResultPart(step.seq, len(read.text), item=item, text=read.text))
                result_outcome.fetched_chars += len(read.text)

    def _send_request(self, step: StepItem, reply_chars: int, output_tokens: int) -> None:
        context = self._context
        self._bill_request(step, context.tokens, context.cached_tokens, output_tokens)
        context.append(ContextPart(step.seq, reply_chars, is_reply=True))
        context.mark_delivered()
        self._token_estimate_offset = context.tokens - context.chars / HARNESS_CHARS_PER_TOKEN
        self._step_context = StepContext(
            room=round(self._compaction.threshold - self._estimate_tokens()),
            step=self._step_context.step + 1,
            user_text=self._user_text,
            assistant_text=self._assistant_text,
            time=step.request.time,
            context_id=str(context.generation),
        )

    def _bill_request(
        self, step: StepItem, input_tokens: float, cached_tokens: float, output_tokens: float
    ) -> None:
        cached_tokens = min(cached_tokens, input_tokens)
        price = self._replay.get_price(step.request, round(input_tokens))
        written_tokens = input_tokens - cached_tokens if step.request.cache_write_tokens else 0
        self._outcome.cost += price.compute_token_cost(
            cached_tokens, input_tokens - cached_tokens, output_tokens, written_tokens
        )
        self._outcome.input_tokens += input_tokens

    def _estimate_tokens(self) -> float:
        """Return the harness's token estimate: the provider's last count, adjusted for the changes since."""
        return self._context.chars / HARNESS_CHARS_PER_TOKEN + self._token_estimate_offset

    def _compact_context(self, step: StepItem) -> None:
        if self._has_pending_manual_summary:
            self._has_pending_manual_summary = False
            self._summarise_history(step)
        if self._estimate_tokens() >= self._compaction.threshold:
            self._outcome.had_pressure = True
            self._prune_results()
            if self._compaction.is_overflow_only or self._estimate_tokens() >= self._compaction.threshold:
                self._summarise_history(step)

    def _prune_results(self) -> None:
        if not self._harness.has_pruner:
            return
        context = self._context
        parts = list(context.parts)
        for index, part in enumerate(parts):
            is_fresh = index >= context.delivered_count
            if not isinstance(part, ResultPart) or (self._policy.has_guard and not is_fresh):
                continue
            if not self._policy.has_guard:
                text = self._harness.prune_result(part.text)
            elif part.text is part.item.result.text:
                text = self._policy.cut_under_pressure(part.item.result, self._step_context)
            else:
                continue
            if text is not None:
                parts[index] = ResultPart(part.seq, len(text), item=part.item, text=text)
                self._outcome.rewrites += not is_fresh
                if is_fresh:
                    self._outcome.cut_seqs.add(part.item.seq)
                    result_outcome = self._outcome.result_outcomes[part.item.seq]
                    result_outcome.text, result_outcome.reason = text, "cut under pressure"
        context.replace_parts(parts)

    def _summarise_history(self, step: StepItem) -> None:
        context, result_chars = self._context, self._harness.summary_result_chars
        tail_index = self._find_first_retained_index()
        if tail_index == 0:
            return
        summarised_parts = context.parts[:tail_index]
        chars = self._estimate_summary_chars(summarised_parts)
        chars_per_token = self._transcript.chars_per_token
        if result_chars is None:
            tokens = context.count_tokens_before(tail_index)
            cached = min(context.cached_tokens, tokens)
        else:
            sizes = [
                min(part.chars, result_chars) if isinstance(part, ResultPart) else part.chars
                for part in summarised_parts
            ]
            tokens, cached = sum(sizes) / chars_per_token, 0
        self._bill_request(step, tokens + SUMMARY_INSTRUCTION_TOKENS, cached, chars / chars_per_token)
        context.replace_parts([ContextPart(summarised_parts[-1].seq, chars), *context.parts[tail_index:]])
        self._outcome.summaries += 1

    def _estimate_summary_chars(self, parts: list[ContextPart]) -> int:
        """Return the mean size of the logged summaries, or else the capped size of the non-result `parts`."""
        if any(self._transcript.summary_chars):
            return round(mean(self._transcript.summary_chars))
        message_chars = sum(part.chars for part in parts if not isinstance(part, ResultPart))
        return min(message_chars, DEFAULT_SUMMARY_CHARS)

    def _find_first_retained_index(self) -> int:
        """Return where a summary's retained tail starts: at a reply, so that results keep their calls."""
        parts, retained_chars = self._context.parts, 0
        min_chars = self._compaction.retained_tokens * HARNESS_CHARS_PER_TOKEN
        for index in reversed(range(len(parts))):
            retained_chars += parts[index].chars
            if parts[index].is_reply and retained_chars >= min_chars:
                return index
        return 0

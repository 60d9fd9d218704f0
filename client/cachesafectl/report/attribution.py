"""Divides a log's bill among the parts of the context: the prompt, the user, the model and each tool.

Each request's input is charged to the items that it carried. The provider counts only whole requests, so the
growth between two requests is divided among the new items by their length.
"""

import heapq
from itertools import accumulate

import msgspec

from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message, Reply, Result
from cachesafectl.logs.subjects import get_result_subject
from cachesafectl.report.context_charges import ContextCharges, Item
from cachesafectl.report.model import CostSplit, Group, ResultCost, add_to_group
from cachesafed.api import CHARS_PER_TOKEN

PROMPT, USER, MODEL, SIDE_REQUESTS = "prompt", "user", "model", "side requests"
MAX_LISTED_RESULTS = 10

_MAX_TOKEN_SCALE = 2
"""A count that differs from the estimate by more than this factor includes something that is not logged."""


class Attributor:
    def __init__(self, session: str) -> None:
        self._session = session
        self._context = ContextCharges()
        self._items_by_seq: dict[int, Item] = {}
        self._items: list[Item] = []
        self._results: list[tuple[ResultCost, Item]] = []
        self._groups: dict[str, Group] = {}
        self._input_tokens = 0
        self._pending_items: list[Item] = []
        """The items that the next request appends to `_context`. After an edit, that is all of them."""
        self._has_summary = self._has_new_prompt = False

    def discard_charges(self) -> None:
        """Forget the charges so far, but keep the context: a fork's parent paid them."""
        self._reopen_context()
        for item in self._items:
            item.cost = item.input_tokens = item.request_count = 0
        self._groups = {}

    def apply_entry(self, entry: Entry) -> None:
        """Update the context. For a request, call `charge_request` first."""
        match entry.type:
            case entries.BRANCH:
                self._reopen_context()
                self._pending_items = [
                    item for item in self._pending_items if item.seq <= (entry.replaces or 0)
                ]
            case entries.RESULT | entries.CONTEXT_EDIT if entry.replaces is not None:
                if item := self._items_by_seq.get(entry.replaces):
                    self._reopen_context()
                    item.tokens = _estimate_tokens(entry)
            case entries.RESULT:
                self._add_result(entry)
            case entries.MESSAGE:
                is_injected = isinstance(entry.content, Message) and not entry.content.is_from_user
                self._add_item(entry.seq, PROMPT if is_injected else USER, _estimate_tokens(entry))
            case entries.REPLY | entries.SUMMARY:
                self._has_summary |= entry.type == entries.SUMMARY
                self._add_item(entry.seq, MODEL, _estimate_tokens(entry))
            case entries.SETTINGS | entries.SYSTEM_PROMPT:
                self._has_new_prompt = True

    def charge_request(self, request: Entry, split: CostSplit) -> None:
        uncached_cost = split.new_input + split.rebilled_input
        charge = Group("", split.output + split.other, 1, 0, request.output_tokens)
        is_turn = request.type in (entries.REPLY, entries.FAILED_ATTEMPT)
        if is_turn and (usage := request.usage) and request.input_tokens:
            self._fit_context(request.input_tokens)
            self._context.charge_request(usage.cached or 0, split.cached_input, usage.uncached, uncached_cost)
        else:
            charge.cost += split.cached_input + uncached_cost
            charge.input_tokens = request.input_tokens
        add_to_group(self._groups, MODEL if is_turn else SIDE_REQUESTS, charge)

    def finish(self) -> tuple[dict[str, Group], list[ResultCost]]:
        """Return the cost of each part, and the costliest results."""
        self._reopen_context()
        for item in self._items:
            if item.request_count:
                add_to_group(self._groups, item.key, Group("", item.cost, 0, round(item.input_tokens)))
        results = []
        for result, item in self._results:
            if item.request_count:
                result.cost, result.input_tokens = item.cost, round(item.input_tokens)
                result.requests = item.request_count
                self._groups[item.key].requests += 1
                results.append(result)
        return self._groups, select_costliest_results(results)

    def _add_item(self, seq: int, key: str, tokens: float) -> Item:
        item = self._items_by_seq[seq] = Item(seq, key, tokens)
        self._items.append(item)
        self._pending_items.append(item)
        return item

    def _add_result(self, entry: Entry) -> None:
        content = entry.content if isinstance(entry.content, Result) else None
        tool = content.tool if content else entry.tool or "unknown"
        subject = get_result_subject(content) if content else None
        result = ResultCost(self._session, entry.seq, tool, subject, entry.chars or 0)
        self._results.append((result, self._add_item(entry.seq, tool, _estimate_tokens(entry))))

    def _reopen_context(self) -> None:
        self._pending_items[:0] = self._context.settle_charges()

    def _fit_context(self, input_tokens: int) -> None:
        """Size the pending items for a request of `input_tokens`, and append them to the context."""
        estimate = sum(item.tokens for item in self._pending_items)
        if not self._input_tokens:
            self._add_item(-1, PROMPT, max(input_tokens - estimate, 1))
            self._pending_items.insert(0, self._pending_items.pop())
        elif self._has_summary or self._context.total_tokens > _MAX_TOKEN_SCALE * input_tokens:
            self._remove_oldest_items(input_tokens)
        elif self._context.items and input_tokens > self._input_tokens:
            self._distribute_growth(input_tokens - self._input_tokens, estimate)
        for item in self._pending_items:
            self._context.append_item(item)
        self._pending_items, self._input_tokens = [], input_tokens
        self._has_summary = self._has_new_prompt = False

    def _distribute_growth(self, growth: int, estimate: float) -> None:
        scale = min(growth / estimate, _MAX_TOKEN_SCALE) if estimate else 0
        for item in self._pending_items:
            item.tokens *= scale
        unlogged_tokens = growth - estimate * scale
        inputs = [item for item in self._pending_items if item.key != MODEL]
        if inputs and not self._has_new_prompt:
            min(
                inputs, key=lambda item: item.tokens
            ).tokens += unlogged_tokens  # An image has almost no text.
        elif unlogged_tokens >= 1:
            self._add_item(-1, PROMPT, unlogged_tokens)

    def _remove_oldest_items(self, input_tokens: int) -> None:
        """Keep the prompt, and the latest items that fit. The log does not say which items were removed."""
        self._reopen_context()
        prompt, *items = self._pending_items
        prompt.tokens = min(prompt.tokens, input_tokens)
        totals = accumulate(item.tokens for item in reversed(items))
        kept_count = sum(total <= input_tokens - prompt.tokens for total in totals)
        self._pending_items = [prompt, *items[len(items) - kept_count :]]


def select_costliest_results(results: list[ResultCost]) -> list[ResultCost]:
    return heapq.nlargest(MAX_LISTED_RESULTS, results, key=lambda result: (result.cost, result.input_tokens))


def _estimate_tokens(entry: Entry) -> float:
    match entry.content:
        case Message(text):
            char_count = len(text)
        case Reply(text, reasoning, arguments):
            char_count = len(text) + len(reasoning) + len(msgspec.json.encode(arguments))
        case _:
            char_count = entry.chars or 0
    return max(char_count / CHARS_PER_TOKEN, entry.output_tokens)

"""The simulated message history of a request, on an ideal prefix cache."""

from dataclasses import dataclass, replace
from functools import cached_property

from cachesafectl.replay.references import Reference, has_reference_text, strip_whitespace
from cachesafectl.replay.transcript import EditItem, ToolResultItem


@dataclass
class ContextPart:
    seq: int
    chars: int
    unlogged_tokens: float = 0
    is_reply: bool = False
    edit_seq: int = 0
    before_edit: ContextPart | None = None
    """The part before the edit at `edit_seq`. A branch from an earlier seq restores it."""


@dataclass(kw_only=True)
class ResultPart(ContextPart):
    """The text of a tool result in the context: untruncated, cut, or read back in part."""

    item: ToolResultItem
    text: str

    @cached_property
    def _stripped_text(self) -> bytes:
        return strip_whitespace(self.text)

    def has_reference(self, reference: Reference) -> bool:
        return self.text is self.item.result.text or has_reference_text(self._stripped_text, reference)


class Context:
    def __init__(self, chars_per_token: float) -> None:
        self.parts: list[ContextPart] = []
        self.delivered_count = 0
        """The number of leading `parts` that a request has sent."""
        self.fixed_tokens = 0.0
        """The tokens of the system prompt and the tool definitions, which no summary removes."""
        self.cached_tokens = 0.0
        self.generation = 0
        """Sent as `context_id`. While it is unchanged, parts are only appended."""
        self.chars = 0
        self._unlogged_tokens = 0.0
        self._chars_per_token = chars_per_token
        self._parts_by_result_seq: dict[int, list[ResultPart]] = {}

    @property
    def tokens(self) -> float:
        return max(self.fixed_tokens + self._unlogged_tokens + self.chars / self._chars_per_token, 0)

    def count_tokens_before(self, index: int) -> float:
        parts = self.parts[:index]
        return self.fixed_tokens + sum(
            part.unlogged_tokens + part.chars / self._chars_per_token for part in parts
        )

    def has_reference(self, reference: Reference) -> bool:
        return any(
            part.has_reference(reference)
            for seq in reference.source_seqs
            for part in self._parts_by_result_seq.get(seq, ())
        )

    def append(self, part: ContextPart) -> None:
        self.parts.append(part)
        self.chars += part.chars
        self._unlogged_tokens += part.unlogged_tokens
        if isinstance(part, ResultPart):
            self._parts_by_result_seq.setdefault(part.item.seq, []).append(part)

    def mark_delivered(self) -> None:
        self.delivered_count, self.cached_tokens = len(self.parts), self.tokens

    def apply_edit(self, edit: EditItem) -> None:
        for index, part in reversed(list(enumerate(self.parts))):
            if part.seq == edit.target_seq:
                edited = replace(part, chars=len(edit.text), edit_seq=edit.seq, before_edit=part)
                if isinstance(edited, ResultPart):
                    edited.text = edit.text
                self.replace_parts([*self.parts[:index], edited, *self.parts[index + 1 :]])
                return

    def branch_from(self, seq: int) -> None:
        """Discard the parts and the edits after `seq`."""
        self.mark_delivered()
        parts = [part for part in self.parts if part.seq <= seq]
        for index, part in enumerate(parts):
            while part.before_edit and part.edit_seq > seq:
                part = parts[index] = part.before_edit
        self.replace_parts(parts)

    def replace_parts(self, parts: list[ContextPart]) -> None:
        """Replace the history with `parts`. Only the unchanged prefix stays cached."""
        prefix_length = 0
        for new_part, old_part in zip(parts, self.parts, strict=False):
            if new_part is not old_part:
                break
            prefix_length += 1
        self.generation += prefix_length < len(self.parts)
        self.cached_tokens = min(self.cached_tokens, self.count_tokens_before(prefix_length))
        fresh_count = len(self.parts) - self.delivered_count
        self.parts, self.chars, self._unlogged_tokens, self._parts_by_result_seq = [], 0, 0, {}
        for part in parts:
            self.append(part)
        self.delivered_count = max(len(parts) - fresh_count, 0)

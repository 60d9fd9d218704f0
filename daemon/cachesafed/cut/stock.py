"""Reproduces the head-and-tail cut of the harness's built-in pruner exactly."""

from cachesafe.wire import Block, get_text
from cachesafed.config import STOCK_MARKER, Budget
from cachesafed.cut.body import Body, Span
from cachesafed.cut.excerpt import Cut


def create_stock_cut(content: list[Block], body: Body, budget: Budget, warning: str = "") -> Cut | None:
    """Apply the stock cut to `content`, and locate what it omits in `body`. Return None if `content` fits."""
    if (blocks := apply_stock_cut(content, budget)) is None:
        return None
    if warning:
        index = next(index for index, block in enumerate(blocks) if block["type"] == "text")
        blocks[index] = {**blocks[index], "text": f"{warning}\n{blocks[index]['text']}"}
    text = get_text(content)
    start = _convert_to_body_offset(text, body, budget.head_chars)
    end = _convert_to_body_offset(text, body, len(text) - budget.tail_chars)
    return Cut(blocks, Span(start, end), body.find_omitted_lines([Span(0, start), Span(end, len(body.text))]))


def _convert_to_body_offset(text: str, body: Body, offset: int) -> int:
    """Map `offset` in the result `text` to `body.text`, which lacks a read's wrapper and line numbers."""
    if body.file is None:
        return offset
    index = text.count("\n", 0, offset) - body.header.count("\n")
    if not 0 <= index < body.line_count:
        return 0 if index < 0 else len(body.text)
    *previous_lines, line, _ = body.text.split("\n", index + 1)
    suffix = text[offset:].partition("\n")[0]
    return sum(map(len, previous_lines)) + index + max(len(line) - len(suffix), 0)


def apply_stock_cut(content: list[Block], budget: Budget) -> list[Block] | None:
    """Replace the text between `budget`'s head and tail with the marker. Return None if `content` fits."""
    total_chars = sum(len(block["text"]) for block in content if block["type"] == "text")
    if total_chars <= budget.threshold_chars:
        return None
    # The omitted span, relative to the start of the current block.
    omitted_start, omitted_end = budget.head_chars, total_chars - budget.tail_chars
    marker = STOCK_MARKER
    blocks = []
    for block in content:
        if block["type"] != "text":
            blocks.append(block)
            continue
        text = block["text"]
        kept_text = text[: max(omitted_start, 0)]
        if omitted_start < len(text) and omitted_end > 0:
            kept_text, marker = kept_text + marker, ""
        kept_text += text[max(omitted_end, 0) :]
        if kept_text:
            blocks.append({**block, "text": kept_text})
        omitted_start, omitted_end = omitted_start - len(text), omitted_end - len(text)
    return blocks

"""The table that the terminal and the HTML report both render."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from cachesafectl.output import clip_text, escape_controls
from cachesafectl.report.prices import Currency

_MIN_CLIPPED_CHARS = 20
_COLUMN_GAP = 2


class Amount(NamedTuple):
    value: float | None


class Table(NamedTuple):
    columns: Sequence[str]
    """A title that starts with `>` is right-aligned."""
    rows: list[list[str]]
    footer: Sequence[str] = ()

    def clip_to_width(self, width: int) -> Self:
        """Clip the widest text column, so that a row has at most `width` characters if possible."""
        rows = [list(map(escape_controls, row)) for row in self.rows]
        titles = [title.removeprefix(">") for title in self.columns]
        widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
        text_indexes = (index for index, title in enumerate(self.columns) if not title.startswith(">"))
        # A session id must stay usable as an argument.
        index = max(text_indexes, key=lambda index: (titles[index] != "session", widths[index]))
        excess = sum(widths) + _COLUMN_GAP * (len(widths) - 1) - width
        clip = clip_title if titles[index] == "title" else clip_text
        for row in rows:
            row[index] = clip(row[index], max(widths[index] - excess, _MIN_CLIPPED_CHARS))
        return self._replace(rows=rows)


def clip_title(title: str, max_chars: int) -> str:
    return title if len(title) <= max_chars else f"{title[: max_chars - 1]}…"


def build_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[str | Amount]],
    currency: Currency,
    footer: Sequence[str] = (),
) -> Table:
    """Format all amounts in `rows` with the same number of decimals."""
    amounts = [cell.value for row in rows for cell in row if isinstance(cell, Amount)]
    texts = iter(currency.format_amounts(amounts))
    return Table(
        columns, [[next(texts) if isinstance(cell, Amount) else cell for cell in row] for row in rows], footer
    )

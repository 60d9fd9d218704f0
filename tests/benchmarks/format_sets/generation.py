"""Generate seeded output that has regular lines and a few odd ones."""

import random
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

REGULAR_LINE_COUNT = 700
MARGIN_LINE_COUNT = 130
"""No odd line is this close to either end, where head and tail would keep it."""

NOUNS = ("order", "invoice", "cart", "session", "profile", "coupon", "refund", "catalog", "export", "token")
VERBS = ("creates", "updates", "lists", "validates", "merges", "sorts", "caches", "renders", "parses")


class FieldGenerator(random.Random):
    """Generates field values. `index` and `time` are those of the current line."""

    def __init__(self, seed):
        super().__init__(seed)
        self.index = 0
        self.time = datetime(2026, 11, 3, 9, 12)

    def advance_line(self):
        self.index += 1
        self.time += timedelta(seconds=self.expovariate(0.4))

    def format_timestamp(self):
        return self.time.isoformat(timespec="milliseconds") + "Z"

    def choose_skewed(self, *values):
        """Return one of `values`, with weights 1, 1/2, 1/3 and so on."""
        return self.choices(values, [1 / rank for rank in range(1, len(values) + 1)])[0]

    def generate_hex(self, length):
        return f"{self.getrandbits(4 * length):0{length}x}"

    def generate_address(self):
        return f"10.{self.randint(0, 40)}.{self.randint(0, 255)}.{self.randint(2, 254)}"

    def generate_skewed(self, median):
        """Return a log-normal value around `median`. The largest of 700 is about 7 times `median`."""
        return median * self.lognormvariate(0, 0.6)


class Format(NamedTuple):
    name: str
    command: str
    generate_line: Callable[[FieldGenerator, bool], str]
    header: str
    footer: str
    separator: str


class FormatSet(list):
    def register(self, command, header="", footer="", separator="\n"):
        """Return a decorator that adds `generate_<name>(fields, is_odd)` as the output of `command`."""

        def add_format(generate_line):
            name = generate_line.__name__.removeprefix("generate_")
            self.append(Format(name, command, generate_line, header, footer, separator))
            return generate_line

        return add_format


def generate_output(output_format, odd_count):
    """Return the text of `output_format` with `odd_count` odd lines, and those lines."""
    fields = FieldGenerator(f"{output_format.name}/{odd_count}")
    line_count = REGULAR_LINE_COUNT + odd_count
    odd_indexes = sorted(fields.sample(range(MARGIN_LINE_COUNT, line_count - MARGIN_LINE_COUNT), odd_count))
    lines = []
    for index in range(line_count):
        fields.advance_line()
        lines.append(output_format.generate_line(fields, index in odd_indexes))
    sections = [output_format.header, output_format.separator.join(lines), output_format.footer]
    text = "".join(f"{section}\n" for section in sections if section)
    odd_lines = [lines[index] for index in odd_indexes]
    assert all(text.count(line.strip()) == 1 for line in odd_lines), (
        f"an odd line of {output_format.name} is not unique"
    )
    return text, odd_lines

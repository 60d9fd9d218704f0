"""Checks a notice's templates against the original, going only by the notice's text."""

import re
from collections import Counter
from decimal import Decimal

from tests.support.notices import strip_notice

_PLACEHOLDER = re.compile(
    r"\{(?:(?P<distinct>\d+) different|(?P<low>-?\d[-\d.:/T]*?)\.\.(?P<high>-?\d[-\d.:/T]*)|empty"
    r"|(?P<listed>[^{}|]* x\d+(?:\|[^{}|]* x\d+)+))\}"
)


def remove_spaces(text):
    return text.replace(" ", "")


def get_sort_key(number):
    return Decimal(number) if re.fullmatch(r"-?\d+(\.\d+)?", number) else number


def compile_literal(text):
    return " *".join(map(re.escape, text.split(" ")))


class Template:
    def __init__(self, line_count, text):
        self.line_count, self.placeholders, self.rows = line_count, [], []
        pattern, end = "", 0
        for match in _PLACEHOLDER.finditer(text):
            pattern, end = pattern + compile_literal(text[end : match.start()]), match.end()
            if match["listed"]:
                pattern += f"({'|'.join(map(compile_literal, parse_listed(match)))})"
            elif match["low"]:
                pattern += f"(-?{re.sub(r'\d+', r'\\d+', re.escape(match['low'].lstrip('-')))})"
            elif match["distinct"]:
                pattern += "(.*?)"
            self.placeholders += [match] if match.lastindex else []
        # A space in a template is required, except around an empty cell.
        pattern = (pattern + compile_literal(text[end:])).replace(" *", " *" if "{empty}" in text else " +")
        self.pattern = re.compile(f" *{pattern} *")

    def assert_exact(self):
        assert len(self.rows) == self.line_count
        for placeholder, values in zip(self.placeholders, zip(*self.rows, strict=True), strict=True):
            if placeholder["listed"]:
                expected = {remove_spaces(value): count for value, count in parse_listed(placeholder).items()}
                assert Counter(map(remove_spaces, values)) == expected
            elif placeholder["low"]:
                keys = list(map(get_sort_key, values))
                assert (min(keys), max(keys)) == tuple(map(get_sort_key, placeholder.group("low", "high")))
            else:
                assert len(set(map(remove_spaces, values))) == int(placeholder["distinct"])


def parse_listed(placeholder):
    pairs = (item.rpartition(" x") for item in placeholder["listed"].split("|"))
    return {value: int(count) for value, _, count in pairs}


def assert_templates_are_exact(cut, lines):
    """Assert that the `lines` which `cut` omits match its templates, with every count and range exact.

    `lines` must be distinct. A line that matches several templates counts for the one with most literal text.
    """
    shown = {re.sub(r"^ *\d+: ", "", line) for line in strip_notice(cut).split("\n")}
    entries = re.findall(r"^  ([\d,]+) lines?: `(.*)`$", cut, re.M)
    entries.sort(key=lambda entry: -len(_PLACEHOLDER.sub("", entry[1])) - 100 * entry[1].count("{empty}"))
    templates = [Template(int(count.replace(",", "")), text) for count, text in entries]
    other_count = 0
    for line in (line for line in lines if line not in shown):
        matches = ((template, template.pattern.fullmatch(line)) for template in templates)
        template, match = next((pair for pair in matches if pair[1]), (None, None))
        if match:
            template.rows.append(match.groups())
        other_count += not match
    stated = re.search(r"^  ([\d,]+) other lines?, not checked", cut, re.M)
    assert ("Every left-out line matches" in cut) == (stated is None)
    if stated:
        # Such a line may match a template by chance, so only the total can be checked.
        total = sum(template.line_count for template in templates) + int(stated[1].replace(",", ""))
        assert total == sum(line not in shown for line in lines)
        assert all(len(template.rows) >= template.line_count for template in templates[:1])
        return
    assert other_count == 0
    for template in templates:
        template.assert_exact()

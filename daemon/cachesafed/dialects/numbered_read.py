"""The read format of DSH and OpenCode: numbered lines between `<content>` tags."""

import re

from cachesafed.dialects.dialect import ParsedRead

_PREFIX = re.compile(r"<path>(?P<file>.{1,4096}?)</path>\n<type>file</type>\n<content>\n", re.DOTALL)

_FIRST_NUMBER = re.compile(r"(\d{1,15}): ")
_NUMBER = re.compile(r"\n\d+: ")
_SUFFIX = re.compile(r"\n\n\((?P<footer>[^\n]{1,200})\)\n</content>")
# As in "(End of file - total 945 lines)" and "(Showing lines 1-2000 of 5120. Use offset=2001 to continue.)"
_FILE_LINE_COUNT = re.compile(r"(?:total|\d of) (\d{1,15})")


def strip_line_numbers(text: str, first_line: int) -> str | None:
    """Return the lines of `text`, each terminated, or None unless they are numbered from `first_line`."""
    text = f"\n{text}"
    expected_numbers = [f"\n{first_line + index}: " for index in range(text.count("\n"))]
    return _NUMBER.sub("\n", text)[1:] + "\n" if _NUMBER.findall(text) == expected_numbers else None


def parse_numbered_read(text: str) -> ParsedRead | None:
    """Parse `text`. Return None unless all of its lines are numbered consecutively."""
    prefix = _PREFIX.match(text)
    number = prefix and _FIRST_NUMBER.match(text, prefix.end())
    suffix = _SUFFIX.fullmatch(text, max(text.rfind("\n\n("), 0))
    if not (prefix and number and suffix) or suffix.start() < prefix.end():
        return None
    first_line = int(number[1])
    if (lines := strip_line_numbers(text[prefix.end() : suffix.start()], first_line)) is None:
        return None
    total = _FILE_LINE_COUNT.search(suffix["footer"])
    file_line_count, has_more_lines = int(total[1]) if total else None, "offset=" in suffix["footer"]
    return ParsedRead(
        prefix["file"], first_line, lines, prefix[0], suffix[0][1:], file_line_count, has_more_lines
    )

"""Finds the headings of Markdown, reStructuredText, AsciiDoc, LaTeX and numbered chapters."""

import re

from cachesafed.cut.document.entry import OutlineEntry

_NUMERAL = "[〇零一二三四五六七八九十百千两0-9０-９]{1,8}"
_TITLE = r"[^。；;]{0,60}$"
"""At most 60 characters, without sentence punctuation."""

# Each key is an example line, which a test matches against its pattern. Values are (level, pattern).
HEADINGS = {
    "==> src/app.py <==": (0, r"(?:==>|={3,}|-{3,}) ?\S{1,200} ?(?:<==|={3,}|-{3,})$(?<=[\w ].{3})"),
    "第二编 物权": (1, rf"第 ?{_NUMERAL} ?[编編篇部卷]{_TITLE}"),
    "第十二章 借阅": (2, rf"(?:第 ?{_NUMERAL} ?[章回]|附[录錄则則]){_TITLE}"),
    "第三节 续借": (3, rf"第 ?{_NUMERAL} ?[节節]{_TITLE}"),
    "一、总则": (4, r"[一二三四五六七八九十百]{1,5}[、．.]"),
    "（二）适用范围": (5, r"[（(][一二三四五六七八九十百]{1,5}[）)]"),
    "第五条 读者须出示证件。": (5, rf"第{_NUMERAL}[条條]"),
    "3、罚款": (6, rf"\d{{1,3}}[、．]{_TITLE}"),
    "Chapter 12: Fines": (2, rf"(?:CHAPTER|Chapter|PART|Part|Appendix) [\dA-Z]++\b{_TITLE}"),
    "4.2. Renewals": (4, rf"v?\d{{1,3}}(?:\.\d{{1,3}})++\.?(?![\d%]| [a-z]){_TITLE}"),
    "\\subsection{Renewals}": (2, r"\\(?:part|chapter|(?:sub)*section)\*?\{"),
    '<h2 id="fines">Fines</h2>': (2, r"<h[1-6][ >]"),
}

_HEADING = re.compile("|".join(f"({pattern})" for _, pattern in HEADINGS.values()))
_LEVELS = [level for level, _ in HEADINGS.values()]
_PREFIXED_HEADING = re.compile(r" {0,3}(#{1,6}+|={2,6}+(?= .*[^=]$))(?:[ \t]++|(?=[^\0-\x7f]))(\S.*)")
_UNDERLINE = re.compile(r" {0,3}([-=~^\"'`*+#_.:<>])\1++$")
_FENCE = re.compile(r"[\s>]*+(?:[-*] |\d+\. )?(`{3,}+(?=[^`]*$)|~{3,}+)(.*)")


def blank_fenced_code(lines: list[str]) -> list[str]:
    """Return `lines` with fenced code blocks blanked. An unclosed fence is ignored."""
    result, open_index, open_fence = lines.copy(), 0, ""
    for index, line in enumerate(lines):
        fence = ("```" in line or "~~~" in line) and _FENCE.match(line)
        if not fence:
            continue
        if not open_fence and (fence[2] or _is_opening_fence(lines, index)):
            open_index, open_fence = index, fence[1]
        elif open_fence and fence[1].startswith(open_fence) and not fence[2]:
            result[open_index : index + 1] = [""] * (index + 1 - open_index)
            open_fence = ""
    return result


def _is_opening_fence(lines: list[str], index: int) -> bool:
    """Whether the bare fence at `index` opens a block, rather than adorning a title or closing a block."""
    before, line, after, next_after = (_get_line(lines, index + step) for step in (-1, 0, 1, 2))
    if len(line.strip()) > len("````"):
        return not before and next_after != line
    return bool(after) or not before


def find_headings(lines: list[str], is_prose: bool) -> list[OutlineEntry]:
    """Find the headings in `lines`. Unless `is_prose`, a `#` line next to a non-blank line is a comment."""
    entries = []
    styles: list[str] = []
    underlined = {index - 1 for index, match in enumerate(map(_UNDERLINE.match, lines)) if match}
    for index, line in enumerate(lines):
        # Fast path: an indented line of code is a heading only if it is underlined.
        if not line or (line[0] in " \t" and not is_prose and index not in underlined):
            continue
        if match := _PREFIXED_HEADING.match(line):
            is_isolated = line[0] != " " and not (_get_line(lines, index - 1) or _get_line(lines, index + 1))
            if is_prose or is_isolated or line.startswith("## "):
                entries.append(OutlineEntry(index, len(match[1]), match[2], "heading"))
        elif index in underlined and (style := _get_underline_style(lines, index)):
            if style not in styles:
                styles.append(style)
            entries.append(OutlineEntry(index, styles.index(style) + 1, line.strip(), "heading"))
        elif heading := _HEADING.match(line.lstrip(" \u3000*") if is_prose else line):
            level = _LEVELS[(heading.lastindex or 1) - 1]
            entries.append(OutlineEntry(index, level, line.strip(), "heading"))
    return entries


def _get_underline_style(lines: list[str], index: int) -> str | None:
    """Return the underline character of the title at `index`, doubled if it has an overline, or None."""
    underline = _UNDERLINE.match(_get_line(lines, index + 1))
    if not underline or _UNDERLINE.match(lines[index]):
        return None
    before = _get_line(lines, index - 1)
    extra_chars = len(underline[0]) - len(lines[index])
    if before == underline[0] and extra_chars >= 0:
        return underline[1] * 2
    # Only Markdown's `=` and `-` may be shorter than the title. Three of another character may be a fence.
    is_long_enough = extra_chars >= 0 or underline[1] in "=-" or len(underline[0]) > len("```")
    is_separated = not before or extra_chars == 0 or (extra_chars > 0 and _UNDERLINE.match(before))
    is_indented = lines[index].startswith(("    ", "\t"))
    return underline[1] if is_long_enough and is_separated and not is_indented else None


def _get_line(lines: list[str], index: int) -> str:
    return lines[index] if 0 <= index < len(lines) else ""

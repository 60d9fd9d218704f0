"""Splits a document into chunks and ranks them by relevance to the focus.

Chunks start at outline entries, and a long one is split again at blank lines. A chunk scores for each term
that it shares with the focus, weighted by inverse document frequency, and adjacent chunks share that score.
An identifier is a term, as are its camel-case and snake-case words. Chinese and Japanese use character
bigrams. A definition or line number in the focus adds as much as the best term match. Early chunks get a
bonus, which determines the order if the focus is empty.
"""

import re
from bisect import bisect
from collections import Counter
from itertools import pairwise
from math import fsum, log, sqrt

from cachesafed.cut.body import Span
from cachesafed.cut.document.entry import OutlineEntry
from cachesafed.cut.document.line_index import LineIndex

_CHUNK_CHARS = 1200
"""About 30 lines: most functions fit one chunk, and several chunks fit one cut."""

_MAX_FOCUS_CHARS = 10_000
"""A longer focus shares terms with every chunk."""

_MAX_SEARCHED_TERMS = 16
"""Each term costs one pass over a long document. The longest terms are searched for."""

# Score bonuses for position and name. Term matches add at most 2.
_POSITION_WEIGHT = 0.5
_PREAMBLE_BONUS = 1.0
_NAMED_BONUS = 2.0

_PREAMBLE_CHARS = 600
"""Covers a file's imports, which many edits change, or a page's summary."""

_IDENTIFIER_WEIGHT = 3
"""An identifier such as `waive_fines` rarely matches by chance."""

_LENGTH_SMOOTHING_CHARS = 200
"""Long chunks match more terms by chance, so score /= sqrt(len(chunk) + this)."""

_ANNOTATION_PREFIXES = ("//", "/*", "*", "#", "@", "--")
"""Comments and decorators, which belong to the chunk of the next definition."""

_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256)
)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[A-Z]{{3,}}(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]{{2,}}")
_BIGRAM = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_NAME = re.compile(r"\w{3,}", re.ASCII)
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[^_]_[^_]|[a-z]\d")
_LINE_NUMBER = re.compile(r"(?:\.[a-z]{1,8}:|\b[Ll]ines? |#L)(\d{1,9})|(\d{1,9}) ?行")


def rank_chunks(document: LineIndex, entries: list[OutlineEntry], focus: str) -> list[Span]:
    if len(focus) > _MAX_FOCUS_CHARS:
        focus = focus[: _MAX_FOCUS_CHARS // 2] + " " + focus[-_MAX_FOCUS_CHARS // 2 :]
    identifiers = {name for name in _NAME.findall(focus) if _IDENTIFIER.search(name)}
    chunks = _split_chunks(document, entries)
    relevance = _score_chunks(document, chunks, focus, identifiers)
    max_relevance = max(relevance, default=0) or 1
    scores = []
    for index, chunk in enumerate(chunks):
        term_score = relevance[index] + max(relevance[max(index - 1, 0) : index + 2])
        position_score = _POSITION_WEIGHT * (1 - chunk.start / len(document.text))
        position_score += _PREAMBLE_BONUS * (chunk.start < _PREAMBLE_CHARS)
        scores.append(term_score / max_relevance + position_score)
    for index in _find_named_chunks(document, entries, chunks, focus, identifiers):
        scores[index] += _NAMED_BONUS
    return [chunks[index] for index in sorted(range(len(chunks)), key=lambda index: -scores[index])]


def _find_named_chunks(
    document: LineIndex, entries: list[OutlineEntry], chunks: list[Span], focus: str, identifiers: set[str]
) -> set[int]:
    """Return the indexes of the `chunks` that contain a definition or line number named in `focus`."""
    bounds = pairwise([*(entry.line_index for entry in entries), len(document.normalized_lines)])
    ranges = [bound for entry, bound in zip(entries, bounds, strict=True) if entry.name in identifiers]
    for match in _LINE_NUMBER.finditer(focus):
        index = int(match[1] or match[2]) - document.body.first_line
        if 0 <= index < len(document.normalized_lines):
            ranges.append((index, index + 1))
    starts = [chunk.start for chunk in chunks]
    chunk_indexes: set[int] = set()
    for first, stop in ranges if starts else ():
        start, end = document.line_starts[first], document.line_starts[stop]
        chunk_indexes.update(range(bisect(starts, start) - 1, bisect(starts, end - 1)))
    return chunk_indexes


def _split_chunks(document: LineIndex, entries: list[OutlineEntry]) -> list[Span]:
    starts, lines, first_indexes = document.line_starts, document.normalized_lines, [0]
    for entry in entries:
        first = entry.line_index
        # In a long document, merge short chunks to bound their number.
        if document.is_long and starts[first] - starts[first_indexes[-1]] < _CHUNK_CHARS // 2:
            continue
        while first > first_indexes[-1] + 1 and lines[first - 1].lstrip().startswith(_ANNOTATION_PREFIXES):
            first -= 1
        if first > first_indexes[-1]:
            first_indexes.append(first)
    chunks = []
    for first, stop in pairwise([*first_indexes, len(document.normalized_lines)]):
        start, end = document.line_starts[first], document.line_starts[stop]
        while start < end:
            is_too_long = end - start > _CHUNK_CHARS * 3 // 2
            chunks.append(Span(start, _find_chunk_boundary(document, start) if is_too_long else end))
            start = chunks[-1].end
    return chunks


def _find_chunk_boundary(document: LineIndex, start: int) -> int:
    """Return the end of the chunk at `start`, preferring a blank line, then the least indentation."""
    first = document.find_line_index(start + _CHUNK_CHARS // 3) + 1
    last = document.find_line_index(start + _CHUNK_CHARS * 3 // 2 - 1)
    if first > last:
        return start + _CHUNK_CHARS
    # The first column may be a diff marker.
    lines, indexes = document.normalized_lines, range(last, first - 1, -1)
    candidates = [index for index in indexes if lines[index - 1] in ("", "+", "-")] or indexes
    indents = {index: len(lines[index][1:]) - len(lines[index][1:].lstrip()) for index in candidates}
    return document.line_starts[min(indents, key=indents.__getitem__)]


def _score_chunks(document: LineIndex, spans: list[Span], focus: str, identifiers: set[str]) -> list[float]:
    query = {term for token in _tokenize_text(focus) for term in _extract_terms(token)}
    if not query:
        return [0.0] * len(spans)
    chunks = [document.text[start:end] for start, end in spans]
    matches = _search_terms(chunks, query, identifiers) if document.is_long else _match_terms(chunks, query)
    counts = Counter(term for terms in matches for term in terms)
    weights = {term: log((len(chunks) + 1) / count) for term, count in counts.items()}
    for identifier in weights.keys() & map(str.lower, identifiers):
        weights[identifier] *= _IDENTIFIER_WEIGHT
    # fsum is order-independent: set order differs between processes, and the cut must not.
    totals = [fsum(weights[term] for term in terms) for terms in matches]
    norms = [sqrt(len(chunk) + _LENGTH_SMOOTHING_CHARS) for chunk in chunks]
    return [total / norm for total, norm in zip(totals, norms, strict=True)]


def _match_terms(chunks: list[str], query: set[str]) -> list[set[str]]:
    # Most tokens repeat, so split each distinct token only once.
    tokens = [_tokenize_text(chunk) for chunk in chunks]
    vocabulary = set().union(*tokens)
    hits = {token: terms for token in vocabulary if (terms := query.intersection(_extract_terms(token)))}
    return [{term for token in hits.keys() & chunk for term in hits[token]} for chunk in tokens]


def _search_terms(chunks: list[str], query: set[str], identifiers: set[str]) -> list[set[str]]:
    """Search `chunks` for substrings. Faster than `_match_terms`, but also matches inside words."""
    identifier_terms = set(map(str.lower, identifiers))
    ranked_terms = sorted(query, key=lambda term: (term not in identifier_terms, -len(term.encode()), term))
    searched_terms = ranked_terms[:_MAX_SEARCHED_TERMS]
    return [{term for term in searched_terms if term in chunk} for chunk in map(str.lower, chunks)]


def _tokenize_text(text: str) -> set[bytes]:
    return set(text.encode(errors="replace").translate(_SEPARATORS).split())


def _extract_terms(token: bytes) -> list[str]:
    text = token.decode()
    if token.isalpha() and token[1:].islower():  # Most tokens are one plain word.
        return [text.lower()] if len(text) > 2 else []
    bigrams = [] if token.isascii() else _BIGRAM.findall(text)
    return [term.lower() for term in (text, *_WORD.findall(text)) if len(term) > 2] + bigrams

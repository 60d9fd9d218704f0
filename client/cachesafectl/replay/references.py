"""Finds the text that the model copied from results, and checks whether a cut still contains it.

A reference is a line, quotation, compound identifier or file name that the model wrote and that had
previously occurred only in results. It is found by looking up its rarest word in an index of earlier texts.

A cut may be normalised and numbered, so the comparison is a substring match that ignores ANSI codes and
whitespace. A text contains a reference if it contains each of its slash-separated segments, so a path prefix
that is printed once applies to every line. All policies use the same check.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cachesafectl.replay.transcript import MessageItem, StepItem, ToolResultItem, Transcript

# Shorter matches are often coincidental. The sizes of lines and quotations exclude whitespace.
MIN_LINE_BYTES = 20
MIN_QUOTATION_BYTES = 12
MIN_NAME_BYTES = 8

_ANSI_ESCAPE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_QUOTATION = re.compile(rb'`([^`\n]+)`|"([^"\n]+)"')
_COMPOUND_IDENTIFIER = re.compile(rb"[A-Za-z0-9]_[A-Za-z0-9]|[a-z][A-Z]")
_FILE_NAME = re.compile(rb"(?<![\w.-])[\w-][\w.-]{0,200}\.[a-z]{1,5}\b(?![.(]\w|\()")
_DOT = ord(".")
_WHITESPACE = b" \t\r\n"
_NON_WORD_TO_SPACE = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256)
)


class Reference(NamedTuple):
    text: bytes
    """The text after `strip_whitespace`."""
    source_seqs: list[int]
    """The seqs of the results that contain `text`, in log order."""


def strip_whitespace(text: str) -> bytes:
    """Encode `text` without ANSI escape sequences or whitespace."""
    return _strip_ansi(text).translate(None, _WHITESPACE)


def split_stripped_lines(text: str) -> list[bytes]:
    return _strip_ansi(text).translate(None, _WHITESPACE.replace(b"\n", b"")).split(b"\n")


def has_reference_text(stripped_text: bytes, reference: Reference) -> bool:
    return all(segment in stripped_text for segment in reference.text.split(b"/"))


def find_references(transcript: Transcript) -> dict[int, list[Reference]]:
    """Map the seq of each step in `transcript` to the references in its output."""
    outputs = [_parse_output(step.output_text) for step in transcript.list_steps()]
    index = _TextIndex(set[bytes]().union(*(output.words for output in outputs)))
    outputs.reverse()
    references: dict[int, list[Reference]] = {}
    for item in transcript.items:
        if isinstance(item, StepItem):
            output = outputs.pop()
            # A corrupt log may repeat a seq. Keep the first, so that no step references a later result.
            references.setdefault(item.seq, index.find_new_references(output))
            index.add_output(output)
        elif isinstance(item, MessageItem):
            index.add_text(item.text, None)
        elif isinstance(item, ToolResultItem) and not item.is_read_back:
            index.add_text(item.result.text, item.seq)
    return references


class _Output(NamedTuple):
    """What the model wrote in one step."""

    text: bytes
    words: tuple[bytes, ...]
    """Distinct."""


def _parse_output(output_text: str) -> _Output:
    text = _strip_ansi(output_text)
    return _Output(text, tuple(set(_split_words(text))))


class _IndexedText(NamedTuple):
    stripped_text: bytes
    result_seq: int | None


class _TextIndex:
    """An inverted index of the texts so far, restricted to the words that the model writes."""

    def __init__(self, output_words: set[bytes]) -> None:
        self._output_words = output_words
        self._texts_by_word: defaultdict[bytes, list[_IndexedText]] = defaultdict(list)
        self._checked_candidates: set[bytes] = set()

    def add_text(self, text: str, result_seq: int | None) -> None:
        data = _strip_ansi(text)
        self._add_entry(data, self._output_words.intersection(_split_words(data)), result_seq)

    def add_output(self, output: _Output) -> None:
        self._add_entry(output.text, output.words, None)

    def _add_entry(self, data: bytes, words: Iterable[bytes], result_seq: int | None) -> None:
        entry = _IndexedText(data.translate(None, _WHITESPACE), result_seq)
        for indexed_texts in map(self._texts_by_word.__getitem__, words):
            indexed_texts.append(entry)

    def find_new_references(self, output: _Output) -> list[Reference]:
        # A candidate from an earlier step no longer occurs only in results.
        candidates = _extract_candidates(output) - self._checked_candidates
        self._checked_candidates |= candidates
        return list(filter(None, map(self._resolve_candidate, sorted(candidates))))

    def _resolve_candidate(self, candidate: bytes) -> Reference | None:
        """Return the reference for `candidate`, or None unless it occurs in results and nowhere else."""
        indexed_texts = min(
            map(self._texts_by_word.__getitem__, _split_words(candidate)), key=len, default=()
        )
        if not indexed_texts:
            return None
        text, source_seqs = candidate.translate(None, _WHITESPACE), []
        for stripped_text, result_seq in indexed_texts:
            if text in stripped_text:
                if result_seq is None:
                    return None
                source_seqs.append(result_seq)
        return Reference(text, source_seqs) if source_seqs else None


def _extract_candidates(output: _Output) -> set[bytes]:
    output_text = output.text
    candidates = {
        line.strip()
        for line in output_text.split(b"\n")
        if len(line) >= MIN_LINE_BYTES and _count_non_whitespace(line) >= MIN_LINE_BYTES
    }
    for quotation in map(b"".join, set(_QUOTATION.findall(output_text))):
        if _count_non_whitespace(quotation) >= MIN_QUOTATION_BYTES:
            candidates.add(quotation)
    long_words = [word for word in output.words if len(word) >= MIN_NAME_BYTES]
    candidates.update(filter(_COMPOUND_IDENTIFIER.search, long_words))
    # A file name contains no whitespace, so the slow pattern need not scan the other tokens.
    dotted_tokens = {token for token in output_text.split() if len(token) >= MIN_NAME_BYTES and _DOT in token}
    file_names = _FILE_NAME.findall(b" ".join(dotted_tokens))
    return candidates | {name for name in file_names if len(name) >= MIN_NAME_BYTES}


def _count_non_whitespace(text: bytes) -> int:
    return len(text.translate(None, _WHITESPACE))


def _strip_ansi(text: str) -> bytes:
    return _ANSI_ESCAPE.sub(b"", text.encode()) if "\x1b" in text else text.encode()


def _split_words(data: bytes) -> list[bytes]:
    return data.translate(_NON_WORD_TO_SPACE).split()

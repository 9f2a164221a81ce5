"""Finds words in a transcript, however they are cased, punctuated or divided into segments."""

import bisect
import itertools
import unicodedata
from collections.abc import Iterator
from typing import Any

import regex

from beam_whisper._core import strings
from beam_whisper._core.errors import UsageError

_BREAKS = regex.compile(r"[\s\p{Pd}]+")
_SENTENCE_MARKS = "\"'.,;:!?…¿¡«»“”。、，！？「」"
_BEGINNING = regex.compile(r"(?<=\w'?)\*$")  # f*** is a word as it stands
_SPACED_LETTER = rf"[^\W{strings.UNSPACED}]"


class Phrase:
    def __init__(self, typed: str) -> None:
        self._words: list[str] = []
        patterns: list[str] = []
        for word in _BREAKS.split(_folded(typed)):
            word, is_beginning = _BEGINNING.subn("", word.strip(_SENTENCE_MARKS))
            self._words += (pieces := _pieces(word))
            patterns += map(regex.escape, pieces)
            if is_beginning:
                patterns[-1] += rf"(?:'?{_SPACED_LETTER})*"
        if not self._words:
            raise UsageError("Give the words to search for.")
        # Where a script has no spaces, a word may start at any character.
        edges = [not strings.is_unspaced(word) for word in self._words]
        pattern = f"(?<!{_SPACED_LETTER})" * edges[0] + patterns[0]
        for word, spaced in zip(patterns[1:], itertools.pairwise(edges), strict=True):
            pattern += rf"[\s\p{{P}}]{'+' if all(spaced) else '*'}{word}"
        self._pattern = regex.compile(pattern + f"(?!{_SPACED_LETTER})" * edges[-1])

    def may_be_in(self, record: bytes) -> bool:
        """A quick look at the JSON, which spares most records from being parsed."""
        if b"\\u" in record or b"\0" in record:  # escapes, or UTF-16
            return True
        text = _folded(record.decode(errors="replace")).replace("\\", "")
        return all(word.replace("\\", "") in text for word in self._words)

    def lines(self, segments: list[dict[str, Any]]) -> list[tuple[float, str]]:
        """The start and the text of the segments that each match runs through."""
        channels: dict[int | None, list[dict[str, Any]]] = {}
        for segment in segments:  # the other side of a call may speak in mid-sentence
            channels.setdefault(segment.get("channel"), []).append(segment)
        return sorted(line for channel in channels.values() for line in self._lines(channel))

    def _lines(self, segments: list[dict[str, Any]]) -> Iterator[tuple[float, str]]:
        texts = [_folded(segment["text"]) for segment in segments]
        ends = list(itertools.accumulate(len(text) + 1 for text in texts))
        spans = (
            (bisect.bisect(ends, match.start()), bisect.bisect(ends, match.end() - 1))
            for match in self._pattern.finditer(" ".join(texts))
        )
        for first, last in dict.fromkeys(spans):
            line = strings.join(segment["text"] for segment in segments[first : last + 1])
            yield segments[first]["start"], " ".join(line.split())


def _pieces(word: str) -> list[str]:
    """Each character of a script with no spaces is one."""
    pieces = (
        "".join(run).strip(_SENTENCE_MARKS)
        for unspaced, letters in itertools.groupby(word, strings.is_unspaced)
        for run in (letters if unspaced else [letters])
    )
    return list(filter(None, pieces))


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFC", text).replace("İ", "i").replace("’", "'")
    return plain.casefold().replace("ı", "i")

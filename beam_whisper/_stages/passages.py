"""Speech as running text, so that a phrase is found even where it crosses a segment's end."""

import bisect
import collections
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from beam_whisper._core import strings
from beam_whisper.transcript import Segment

Span = tuple[int, int]  # of characters


class Edit(NamedTuple):
    """Characters `start` to `end` of a segment's text become `text`."""

    segment: int
    start: int
    end: int
    text: str


class _Piece(NamedTuple):
    segment: int
    start: int
    end: int
    seconds: float


class Passage:
    def __init__(self, segments: Sequence[Segment], pieces: Sequence[_Piece]) -> None:
        self._pieces = pieces
        self._starts: list[int] = []  # of each piece, in `text`
        parts: list[str] = []
        length = 0
        for before, piece in zip([None, *pieces], pieces, strict=False):
            source = segments[piece.segment].text
            word = source[piece.start : piece.end]
            if before is None:
                space = ""
            elif before.segment == piece.segment:
                space = source[before.end : piece.start]
            else:
                space = (
                    ""
                    if strings.is_unspaced(parts[-1][-1]) and strings.is_unspaced(word[0])
                    else " "
                )
            self._starts.append(length + len(space))
            parts.append(space + word)
            length += len(parts[-1])
        self.text = "".join(parts)

    def locate(self, start: int, end: int) -> list[tuple[int, int, int]]:
        """Where a span of `text` lies: each segment's number, and the span in that segment."""
        found: dict[int, Span] = {}
        first = max(bisect.bisect_right(self._starts, start) - 1, 0)
        for number in range(first, bisect.bisect_left(self._starts, end)):
            piece = self._pieces[number]
            shift = piece.start - self._starts[number]
            left, right = max(start + shift, piece.start), min(end + shift, piece.end)
            if left < right:
                found[piece.segment] = (found.get(piece.segment, (left,))[0], right)
        return [(segment, *span) for segment, span in found.items()]


def by_channel(segments: Sequence[Segment]) -> list[Passage]:
    sides = _grouped(segments, lambda at: segments[at].channel)
    return [Passage(segments, pieces) for pieces in sides]


def every_reading(segments: Sequence[Segment], breaks: Sequence[int] = ()) -> list[Passage]:
    """Each voice by itself, and all as they were heard: one side asks, and the other answers.

    Of several voices, none is read on past the segments that `breaks` numbers.
    """
    voices = [(segment.channel, segment.speaker) for segment in segments]
    if len(set(voices)) == 1:
        return by_channel(segments)
    stretches = _grouped(segments, lambda at: (voices[at], bisect.bisect_left(breaks, at)))
    heard = sorted(_pieces(segments), key=lambda piece: piece.seconds)
    return [Passage(segments, pieces) for pieces in (*stretches, heard)]


def word_spans(segment: Segment) -> list[Span]:
    """Where each word is in the segment's text. Empty unless the words spell that text."""
    if "".join(segment.text.split()) != "".join("".join(w.word for w in segment.words).split()):
        return []
    letters = [at for at, sign in enumerate(segment.text) if not sign.isspace()]
    spans, used = [], 0
    for word in segment.words:
        size = len("".join(word.word.split()))
        if not size:
            return []
        spans.append((letters[used], letters[used + size - 1] + 1))
        used += size
    return spans


def _pieces(segments: Sequence[Segment]) -> Iterator[_Piece]:
    for number, segment in enumerate(segments):
        spans = word_spans(segment)
        if not spans and segment.text:
            yield _Piece(number, 0, len(segment.text), segment.start)
        seconds = 0.0
        for span, word in zip(spans, segment.words, strict=False):
            seconds = max(seconds, word.start)  # sorting must keep a segment's words in order
            yield _Piece(number, *span, seconds)


def _grouped(segments: Sequence[Segment], key: Callable[[int], Hashable]) -> list[list[_Piece]]:
    groups = collections.defaultdict(list)
    for piece in _pieces(segments):
        groups[key(piece.segment)].append(piece)
    return list(groups.values())

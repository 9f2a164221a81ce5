"""A transcript's sentences in the order they were said, and the kind of detail each word is."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from beam_whisper._stages.passages import Edit, Span, word_spans
from beam_whisper._stages.redaction import cues
from beam_whisper._stages.redaction.tokens import Token, tokenise
from beam_whisper.transcript import Segment

_PAUSE_SECONDS = 0.8  # ends a sentence, as Whisper often leaves out the full stop
_OVERLAP_SECONDS = 1.5
_UNFINISHED = frozenset({"a", "the", "of", "my", "your", "at", "as", "in", "for"})
_OPENERS = frozenset(
    "and we we'll you you're your it it's what's that's how can".split()  # noqa: SIM905
)
_ABBREVIATION = regex.compile(r"mrs?|ms|dr|st|mt|apt|p\.o|d\.o\.b|[b-hj-z]")


class _Piece(NamedTuple):
    """A sentence, or as much of it as one segment holds without a pause."""

    seconds: float
    segment: int
    start: int
    end: int
    has_pause: bool  # before it


class Dialogue:
    """A new voice starts a new line of `text`. Sentences and details are ranges of `tokens`."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = segments
        self._pieces = sorted(p for at in range(len(segments)) for p in _pieces(at, segments))
        voices = [(segments[p.segment].channel, segments[p.segment].speaker) for p in self._pieces]
        parts = [
            segments[piece.segment].text[piece.start : piece.end].strip()
            + (" " if voice == following else "\n")
            for piece, voice, following in zip(
                self._pieces, voices, [*voices[1:], None], strict=False
            )
        ]
        self.text = "".join(parts)
        self._starts = [0, *itertools.accumulate(map(len, parts))]
        self.tokens = tokenise(self.text)
        self._owners = [bisect.bisect(self._starts, token.start) - 1 for token in self.tokens]
        self.voices = [voices[piece] for piece in self._owners]
        self.kinds = [token.text[1:-1].lower() if token.is_mark else "" for token in self.tokens]
        stops = [
            at + 1
            for at, token in enumerate(self.tokens)
            if _ends_sentence(at, self.tokens)
            or self.voices[at : at + 1] != self.voices[at + 1 : at + 2]
            or (self._has_pause_after(at) and token.word not in _UNFINISHED)
        ]
        self.sentences = list(itertools.starmap(range, itertools.pairwise([0, *stops])))

    def said(self, words: Iterable[int]) -> str:
        """In lower case, without punctuation."""
        return " ".join(self.tokens[at].word for at in words)

    def claim(self, words: Iterable[int], kind: str) -> None:
        """The first claim to a word holds."""
        for at in words:
            self.kinds[at] = self.kinds[at] or kind

    def words_in(self, span: Span) -> range:
        first = bisect.bisect_right(self.tokens, span[0], key=lambda token: token.end)
        return range(first, bisect.bisect_left(self.tokens, span[1], key=lambda token: token.start))

    def untimed_replies(self, sentence: range) -> list[range]:
        """Other voices' sentences that may come next, where no word times tell the order."""
        asking = self._segment(sentence[0])
        if asking.words:
            return []
        return [
            other
            for other in self.sentences
            if self.voices[other[0]] != self.voices[sentence[0]]
            and min(self._segment(other[0]).end, asking.end)
            - max(self._segment(other[0]).start, asking.start)
            > _OVERLAP_SECONDS
        ]

    def asking_segments(self) -> list[int]:
        """The numbers of those that end in a question which is more than "yes?"."""
        last = {self._pieces[self._owners[each[-1]]].segment: each for each in self.sentences}
        return sorted(
            number
            for number, sentence in last.items()
            if self.is_question(sentence) and not cues.GO_ON.fullmatch(self.said(sentence))
        )

    def is_question(self, sentence: range) -> bool:
        return "?" in self.tokens[sentence[-1]].gap

    def details(self) -> Iterator[tuple[str, list[int]]]:
        """Each run of words of one kind. The marks of an earlier redaction are left out."""
        for kind, group in itertools.groupby(range(len(self.tokens)), self._new_kind):
            if kind:
                yield kind, list(group)

    def edits(self, kind: str) -> Iterator[Edit]:
        for words in (words for found, words in self.details() if found == kind):
            for number, group in itertools.groupby(
                words, lambda at: self._pieces[self._owners[at]].segment
            ):
                own = list(group)
                start, end = self.tokens[own[0]].start, self.tokens[own[-1]].end
                start, end = start + self._shift(own[0]), end + self._shift(own[-1])
                text = self._segments[number].text
                start -= text[start - 1 : start] == "(" and ")" in text[start:end]  # (415) 555
                yield Edit(number, start, end, f"[{kind.upper()}]")

    def _has_pause_after(self, at: int) -> bool:
        own, following = self._owners[at : at + 2]
        return own != following and self._pieces[following].has_pause

    def _new_kind(self, at: int) -> str:
        return "" if self.tokens[at].is_mark else self.kinds[at]

    def _segment(self, at: int) -> Segment:
        return self._segments[self._pieces[self._owners[at]].segment]

    def _shift(self, at: int) -> int:
        """From a place in `text` to that in the word's segment."""
        return self._pieces[self._owners[at]].start - self._starts[self._owners[at]]


def _pieces(number: int, segments: Sequence[Segment]) -> Iterator[_Piece]:
    """Without word times, a segment's words are taken to be spread evenly over it."""
    segment = segments[number]
    tokens, starts = tokenise(segment.text), [span[0] for span in word_spans(segment)]
    if starts:
        words = [segment.words[max(bisect.bisect(starts, t.start) - 1, 0)] for t in tokens]
        times = list(itertools.accumulate((word.start for word in words), max))
    else:
        pace = (segment.end - segment.start) / max(len(segment.text), 1)
        times = [segment.start + pace * token.start for token in tokens]
    paused = {0} if number and segment.start - segments[number - 1].end > _PAUSE_SECONDS else set()
    for at in range(1, len(tokens)) if starts else ():
        if words[at].start - words[at - 1].end > _PAUSE_SECONDS:
            paused.add(at)
    firsts = [
        at for at in range(len(tokens)) if not at or at in paused or _ends_sentence(at - 1, tokens)
    ]
    edges = [*(tokens[at].start for at in firsts), len(segment.text)]
    for at, (start, end) in zip(firsts, itertools.pairwise(edges), strict=True):
        yield _Piece(times[at], number, start, end, at in paused)


def _ends_sentence(at: int, tokens: Sequence[Token]) -> bool:
    """After an initial, or where Whisper left the stop out, the next word's capital tells."""
    token = tokens[at]
    if not (token.gap or token.is_capitalised or token.word in cues.CHAT):
        return any(
            each.is_capitalised and each.word in _OPENERS for each in tokens[at + 1 : at + 2]
        )
    if token.gap != "." or not _ABBREVIATION.fullmatch(token.word):
        return token.ends_sentence
    return any(
        each.is_capitalised and not each.is_letter and each.word in cues.CHAT - {"will"}
        for each in tokens[at + 1 : at + 2]
    )

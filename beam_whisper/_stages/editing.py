"""Changes to a transcript's words that keep its text, its segments and their times in step."""

import collections
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beam_whisper._core import strings
from beam_whisper._stages.passages import Edit, word_spans
from beam_whisper.transcript import Segment, Transcript, Word

Editor = Callable[[Sequence[Segment]], Iterable[Edit]]


class Change(NamedTuple):
    """What now stands where other words were said, and when that was."""

    text: str
    start: float
    end: float


def edited(
    transcript: Transcript, editor: Editor, edits: Iterable[Edit] | None = None
) -> tuple[Transcript, list[Change]]:
    """Edits that overlap become one, with the text of the one that was given first.

    `edits` are the editor's for the segments, if the caller has them already.

    A record holds its words up to three times: as its text, its segments' and their words. Where
    a person has corrected only one of them, each is edited by itself.
    """
    old = transcript.segments
    segments, changes = _apply(old, editor(old) if edits is None else edits)
    if stale := [at for at, segment in enumerate(old) if segment.words and not word_spans(segment)]:
        spelled = [replace(s, text=strings.join(w.word for w in s.words)) for s in old]
        spelled, _ = _apply(spelled, editor(spelled))
        for at in stale:
            segments[at] = replace(segments[at], words=spelled[at].words)
    if transcript.text == _text(old):
        text = _text(segments)
    else:
        whole = [Segment(0, transcript.duration, transcript.text)]
        text = _text(_apply(whole, editor(whole))[0])
    kept = (new for new, was in zip(segments, old, strict=True) if new.text or not was.text)
    return replace(transcript, text=text, segments=tuple(kept)), changes


def _text(segments: Iterable[Segment]) -> str:
    return strings.join(segment.text for segment in segments)


def _apply(
    segments: Sequence[Segment], edits: Iterable[Edit]
) -> tuple[list[Segment], list[Change]]:
    by_segment = collections.defaultdict(list)
    for edit in edits:
        by_segment[edit.segment].append(edit)
    result, changes = list(segments), []
    for number, own in by_segment.items():
        for edit in reversed(_merged(own)):
            result[number], change = _with_edit(result[number], edit)
            changes.append(change)
        result[number] = replace(result[number], text=result[number].text.strip())
    return result, changes


def _merged(edits: list[Edit]) -> list[Edit]:
    groups: list[list[Edit]] = []
    for edit in sorted(edits):
        if groups and edit.start < max(other.end for other in groups[-1]):
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return [
        min(group, key=edits.index)._replace(start=group[0].start, end=max(e.end for e in group))
        for group in groups
    ]


def _with_edit(segment: Segment, edit: Edit) -> tuple[Segment, Change]:
    before, after = segment.text[: edit.start], segment.text[edit.end :]
    if not edit.text:  # leave no stray space or comma
        if (
            not before.strip()
            or strings.ends_clause(before.rstrip())
            or strings.ends_sentence(before.rstrip())
        ):
            after = after.lstrip(",.;:!?")
        before = before.rstrip() if after[:1] in " ,.;:!?" else before
    text = before + edit.text + after
    spans = word_spans(segment)
    end = len(segment.text) - len(after)
    touched = [at for at, span in enumerate(spans) if span[0] < end and edit.start < span[1]]
    if not touched:
        return replace(segment, text=text), Change(edit.text, segment.start, segment.end)
    first, last = touched[0], touched[-1]
    old = segment.words[first : last + 1]
    new = (
        segment.text[spans[first][0] : edit.start] + edit.text + segment.text[end : spans[last][1]]
    )
    words = (*segment.words[:first], *_timed(new.split(), old), *segment.words[last + 1 :])
    return replace(segment, text=text, words=words), Change(edit.text, old[0].start, old[-1].end)


def _timed(texts: list[str], old: Sequence[Word]) -> list[Word]:
    """New words take the times of as many old ones, or else share them by their lengths."""
    if len(texts) == len(old):
        return [replace(word, word=text) for word, text in zip(old, texts, strict=True)]
    if not texts:
        return []
    lengths = np.cumsum([0, *map(len, texts)])
    times = np.interp(lengths, [0, lengths[-1]], [old[0].start, old[-1].end]).round(3).tolist()
    least_sure = min(old, key=lambda word: word.probability or 0)
    return [
        replace(least_sure, start=start, end=end, word=text)
        for text, start, end in zip(texts, times, times[1:], strict=False)
    ]

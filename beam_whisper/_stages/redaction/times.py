"""When a detail was said, erring towards too long: its audio is silenced by these times."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence

from beam_whisper.transcript import Redaction, Segment, Word

_MARGIN = 0.1  # seconds, beyond the times of words
_UNTIMED_MARGIN = 1.0  # beyond those of a segment, which Whisper only estimates
# How far into a pause a detail may reach. Words that were dictated slowly get the worst times,
# and some of them may not have been written down at all.
_REACH = {"name": 1.5}
_DICTATED_REACH = 5.0
_STRAY_PAUSE = 1.5


def covering(
    redactions: Iterable[Redaction], segments: Sequence[Segment], duration: float
) -> list[Redaction]:
    """Each from the word before it to the word after. Where words have no times, whole segments."""
    untimed = [segment for segment in segments if not segment.words]
    spoken: list[Segment | Word] = [
        *untimed,
        *(word for segment in segments for word in segment.words),
    ]
    strays = set(_strays(segments))
    starts = sorted(each.start for each in spoken if each not in strays)
    ends = sorted(each.end for each in spoken)
    result = []
    for each in redactions:
        mark = f"[{each.kind.upper()}]"
        own = [s for s in untimed if s.start <= each.end and each.start <= s.end and mark in s.text]
        start = min([each.start, *(segment.start for segment in own)])
        end = max([each.end, *(segment.end for segment in own)])
        before, after = bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)
        reach, margin = _REACH.get(each.kind, _DICTATED_REACH), _UNTIMED_MARGIN if own else _MARGIN
        start = min(start - margin, max([start - reach, *ends[max(before - 1, 0) : before]]))
        end = max(end + margin, min([end + reach, *starts[after : after + 1]]))
        end = min(end, max(duration, each.end))
        result.append(Redaction(each.kind, round(max(start, 0.0), 3), round(end, 3)))
    return result


def _strays(segments: Sequence[Segment]) -> Iterator[Word]:
    """A sentence's first word, timed long before its second.

    Where Whisper skips the end of a detail, the next word is often placed on the skipped speech.
    """
    for channel in {segment.channel for segment in segments}:
        words = [word for each in segments if each.channel == channel for word in each.words]
        for word, following in itertools.pairwise(words):
            opens = word.word[:1].isupper() and word.word[-1].isalpha()
            if opens and following.start - word.end > _STRAY_PAUSE:
                yield word

"""Finer times for the words of a finished transcript. No word changes."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from beam_whisper._audio.messages import Order
from beam_whisper._audio.window import Window
from beam_whisper._core import strings
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.settings import Settings
from beam_whisper._server.protocol import Reply
from beam_whisper._transcriber import assembly, segments, timing
from beam_whisper._transcriber.hypothesis import Hypothesis
from beam_whisper._transcriber.inference import Inference
from beam_whisper.transcript import Segment, Transcript

_MAX_SECONDS = 29.0
_MARGIN_SECONDS = 0.2

Group = list[Segment]


def groups(earlier: Transcript) -> dict[int | None, list[Group]]:
    """For each channel, the segments that share a window, in order."""
    found: dict[int | None, list[Group]] = collections.defaultdict(list)
    spoken = (segment for segment in earlier.segments if segment.text.strip())
    for segment in sorted(spoken, key=lambda segment: segment.start):
        own = found[segment.channel]
        first = own[-1][0] if own else None
        if (
            first
            and first.language == segment.language
            and segment.end - first.start <= _MAX_SECONDS
        ):
            own[-1].append(segment)
        else:
            own.append([segment])
    return dict(found)


def span(group: Group) -> tuple[float, float]:
    """Where neighbours touch, a margin would take in their words."""
    start, end = group[0].start, max(segment.end for segment in group)
    margin = _MARGIN_SECONDS if end - start < 1 else 0
    return start - margin, end + margin


def order(whole: Order, groups: Mapping[int | None, Sequence[Group]]) -> Order:
    """For one window to each group."""
    spans = {channel: list(map(span, own)) for channel, own in groups.items()}
    return replace(whole, channels="mix" if spans.keys() == {None} else "separate", spans=spans)


def retimed(
    window: Window, group: Group, language: str | None, settings: Settings, inference: Inference
) -> list[Segment]:
    """The sentences of each segment, with its confidence: only decoding would tell their own."""
    if not len(window):
        raise unplaceable(group)
    texts = [" ".join(segment.text.split()) for segment in group]
    hypothesis = Hypothesis(window, " ".join(texts), group[0].language or language, Reply())
    findings = inference.inspect(timing.query(hypothesis, settings.task), worth_a_start=False)
    words = timing.aligned(hypothesis, findings).words
    ends = list(itertools.accumulate(len(word.text) for word in words))
    limits = [0, *itertools.accumulate(len(text) + 1 for text in texts)]
    found = []
    for segment, (low, high) in zip(group, itertools.pairwise(limits), strict=True):
        within = [word for word, end in zip(words, ends, strict=True) if low < end <= high]
        own = segments.Phrase(
            segment.start,
            segment.end,
            segment.text,
            segment.channel,
            hypothesis.language,
            (),
            within,
        )
        for sentence in segments.sentences(own, settings.timestamps == "word"):
            timed = ("start", "end", "text", "compression_ratio", "words")
            found.append(replace(segment, **{name: getattr(sentence, name) for name in timed}))
    return found


def unplaceable(group: Group) -> RecordingError:
    message = f"The record has words at {group[0].start:g} s, where the recording has no audio."
    return RecordingError("cannot_retime", f"{message} It is left as it is.")


def with_segments(earlier: Transcript, found: Sequence[Segment]) -> Transcript:
    timed = assembly.ordered(found, earlier.duration)
    # Finer times interleave the channels anew. A text that someone corrected stands.
    is_derived = earlier.text == strings.join(segment.text for segment in earlier.segments)
    text = strings.join(segment.text for segment in timed) if is_derived else earlier.text
    return replace(earlier, segments=timed, text=text)

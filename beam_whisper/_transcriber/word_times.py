"""Word times for some segments of a stored transcript, for a stage that can do without them."""

import contextlib
import logging
from collections.abc import Collection, Iterator
from dataclasses import replace

from beam_whisper._audio import silero_file
from beam_whisper._audio.window import Window
from beam_whisper._core.errors import JobError, RecordingError
from beam_whisper._stages.stage import Context
from beam_whisper._transcriber import retiming
from beam_whisper._transcriber.inference import Inference
from beam_whisper.transcript import Segment, Transcript, Word

_LOG = logging.getLogger(__name__)


def added(
    inference: Inference, context: Context, transcript: Transcript, wanted: Collection[Segment]
) -> tuple[Segment, ...]:
    """All its segments. Those `wanted`, and any that share a window with them, gain words.

    Where the audio or the aligner is not to be had, they stay as they are.
    """
    timed: dict[Segment, tuple[Word, ...]] = {}
    try:
        for window, group in _windows(context, transcript, wanted):
            settings = replace(context.settings, timestamps="word")
            sentences = retiming.retimed(window, group, transcript.language, settings, inference)
            words = (word for sentence in sentences for word in sentence.words)
            timed |= {segment: tuple(_spelling(segment.text, words)) for segment in group}
    except (RecordingError, JobError) as error:
        _LOG.warning("The words of %s cannot be timed: %s", transcript.id, error)
    return tuple(replace(s, words=s.words or timed.get(s, ())) for s in transcript.segments)


def _windows(
    context: Context, transcript: Transcript, wanted: Collection[Segment]
) -> Iterator[tuple[Window, retiming.Group]]:
    groups = {
        channel: [group for group in own if any(segment in wanted for segment in group)]
        for channel, own in retiming.groups(transcript).items()
    }
    order = retiming.order(context.order, groups)
    if order.detect_speech:
        silero_file.path()
    with contextlib.closing(context.decoders.read(order)) as messages:
        for message in messages:
            if isinstance(message, Window):
                yield message, groups[message.channel].pop(0)


def _spelling(text: str, words: Iterator[Word]) -> Iterator[Word]:
    """As many of the next words as make up `text`."""
    left = len("".join(text.split()))
    while left > 0 and (word := next(words, None)):
        left -= len("".join(word.word.split()))
        yield word

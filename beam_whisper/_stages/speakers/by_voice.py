"""Numbers or names speakers by their voices, and breaks segments where the voice changes."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from beam_whisper._core import strings
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.speakers import Count
from beam_whisper._core.turns import TURN_BREAK_SECONDS, mean_logprob
from beam_whisper._core.units import WINDOW_SECONDS
from beam_whisper._diarizer import attribution, diarization
from beam_whisper._diarizer.local import LocalAnalyser
from beam_whisper._diarizer.people import People
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._stages.passages import word_spans
from beam_whisper._stages.speakers import samples
from beam_whisper._stages.stage import Context
from beam_whisper.transcript import Segment, Transcript, Word

Speech = Mapping[int, np.ndarray]  # the starts and ends of each channel's words
Diarize = Callable[[Speech, Count], diarization.Diarization]


def known_people(context: Context) -> People | None:
    if not (voices := context.settings.voices):
        return None
    analyse = functools.partial(_analyse, context)
    load = functools.partial(samples.people, voices, context.decoders, analyse)
    try:
        return context.models.get((People, voices, context.settings.speaker_model), load)
    except UsageError as error:
        raise JobError(f"{error} Put that right, or give another --voices, or ''.") from None


def from_audio(
    context: Context, is_apart: bool, people: People | None, speech: Speech, count: Count
) -> diarization.Diarization:
    def analyse(pcm: bytes) -> Pieces:
        return _analyse(context, people.comparable(pcm) if people else pcm)

    order = replace(context.order, channels="separate" if is_apart else "mix", samples_only=True)
    with contextlib.closing(context.decoders.read(order)) as read:
        audio = (block for block in read if isinstance(block, np.ndarray))
        blocks = diarization.analysed(audio, speech, analyse)
        return diarization.diarize(blocks, count, people)


def numbered(
    transcript: Transcript, count: Count, diarize: Diarize, names: Sequence[str] = ()
) -> Transcript:
    """Segments that have a speaker keep it. `names` are those of `diarize`'s first speakers."""
    words: dict[int, list[Word]] = collections.defaultdict(list)
    for segment in transcript.segments:
        if not segment.speaker:
            words[segment.channel or 0] += _words(segment)
    if not words:
        return transcript
    found = _voices(words, count, diarize, must_listen=bool(names))
    voices = {channel: iter(own) for channel, own in found.items()}
    parts: list[tuple[Segment, Hashable]] = []
    for segment in transcript.segments:
        if segment.speaker:
            parts.append((segment, None))
        else:
            parts += _split(segment, [next(voices[segment.channel or 0]) for _ in _words(segment)])
    parts.sort(key=lambda part: part[0].start)
    labels: dict[Hashable, str] = dict(enumerate(names))

    def label(voice: Hashable) -> str:
        return labels.setdefault(voice, f"S{len(labels) - len(names) + 1}")

    segments = tuple(replace(part, speaker=part.speaker or label(voice)) for part, voice in parts)
    # Another channel's words may now come between the parts, so the text is joined anew, unless
    # a person has corrected it.
    is_derived = transcript.text == strings.join(each.text for each in transcript.segments)
    text = strings.join(each.text for each in segments) if is_derived else transcript.text
    return replace(transcript, segments=segments, text=text)


def as_turns(transcript: Transcript) -> Transcript:
    """Joins the sentences of each speaker's turn, up to the length of a window."""
    turns: list[list[Segment]] = []
    for segment in transcript.segments:
        if turns and _goes_on(turns[-1], segment):
            turns[-1].append(segment)
        else:
            turns.append([segment])
    return replace(transcript, segments=tuple(map(_as_one, turns)))


def _goes_on(turn: Sequence[Segment], segment: Segment) -> bool:
    same = ("speaker", "channel", "language")
    return (
        all(getattr(segment, name) == getattr(turn[0], name) for name in same)
        and segment.start - turn[-1].end < TURN_BREAK_SECONDS
        and segment.end - turn[0].start <= WINDOW_SECONDS
    )


def _as_one(turn: Sequence[Segment]) -> Segment:
    if len(turn) == 1:
        return turn[0]
    text = strings.join(segment.text for segment in turn)
    return replace(
        turn[0],
        end=turn[-1].end,
        text=text,
        avg_logprob=mean_logprob(turn),
        compression_ratio=round(strings.compression_ratio(text), 3),
        words=tuple(word for segment in turn for word in segment.words),
    )


def _words(segment: Segment) -> Sequence[Word]:
    """A segment whose words do not spell its text cannot be broken, and counts as one word."""
    whole = Word(segment.start, segment.end, segment.text)
    return segment.words if word_spans(segment) else [whole]


def _voices(
    words: Mapping[int, list[Word]], count: Count, diarize: Diarize, must_listen: bool
) -> dict[int, Sequence[Hashable]]:
    """For each word of each channel, something that is equal where the speaker is the same."""
    if not must_listen and count.most == 1:
        return {channel: [0] * len(own) for channel, own in words.items()}
    if not must_listen and count.most == len(words):  # one speaker on each channel
        return {channel: [channel] * len(own) for channel, own in words.items()}
    speech = {channel: np.array([(w.start, w.end) for w in own]) for channel, own in words.items()}
    found = diarize(speech, count)
    return {channel: attribution.speakers_of(own, channel, found) for channel, own in words.items()}


def _analyse(context: Context, pcm: bytes) -> Pieces:
    model = context.settings.speaker_model
    # The server has only the default models: an ONNX encoder on its CPU would hold the engine up.
    if model is None and context.client.has_gpu and (found := context.client.analyse_voices(pcm)):
        return found
    return context.models.get((LocalAnalyser, model), lambda: LocalAnalyser(model)).analyse(pcm)


def _split(segment: Segment, voices: Sequence[Hashable]) -> Iterator[tuple[Segment, Hashable]]:
    changes = [at for at in range(1, len(voices)) if voices[at] != voices[at - 1]]
    if not changes:
        yield segment, voices[0]
        return
    spans = word_spans(segment)
    cuts = [0, *(spans[at][0] for at in changes), len(segment.text)]
    for number, (first, after) in enumerate(itertools.pairwise([0, *changes, len(voices)])):
        words, text = segment.words[first:after], segment.text[cuts[number] : cuts[number + 1]]
        part = replace(segment, start=words[0].start, end=words[-1].end, words=words)
        ratio = round(strings.compression_ratio(text.strip()), 3)
        yield replace(part, text=text.strip(), compression_ratio=ratio), voices[first]

"""Gives each segment a speaker: its channel's name, a known voice's name, or a number."""

from dataclasses import replace
from functools import partial

from beam_whisper._core.settings import Settings
from beam_whisper._core.speakers import OFF, Count
from beam_whisper._stages.speakers import by_channel
from beam_whisper._stages.stage import Context, Stage
from beam_whisper.transcript import Transcript


def _apply(transcript: Transcript, context: Context) -> Transcript:
    if _is_done(context):
        return transcript
    transcript = by_channel.named(_without_speakers(transcript), context)
    if count := _count(context.settings):
        from beam_whisper._stages.speakers import by_voice  # SciPy is slow to import

        is_apart = any(segment.channel is not None for segment in transcript.segments)
        people = by_voice.known_people(context)
        diarize = partial(by_voice.from_audio, context, is_apart, people)
        transcript = by_voice.numbered(transcript, count, diarize, people.names if people else ())
        # Sentences were only needed to place the changes, unless the user asked for them.
        first_run = context.earlier_settings or context.settings
        if first_run.timestamps == context.settings.timestamps == "window":
            transcript = by_voice.as_turns(transcript)
    return transcript


def _count(settings: Settings) -> Count | None:
    speakers = settings.speakers or ("auto" if settings.voices else OFF)
    return None if speakers == OFF else Count.of(speakers)


def _needs_words(settings: Settings) -> bool:
    count = _count(settings)
    return count is not None and count.most > 1


def _is_done(context: Context) -> bool:
    """A stored record keeps its speakers, which a person may have corrected, until asked anew."""
    return context.earlier_settings is not None and all(
        getattr(context.earlier_settings, name) == getattr(context.settings, name)
        for name in ("speakers", "voices", "speaker_model", "channel_names")
    )


def _without_speakers(transcript: Transcript) -> Transcript:
    segments = tuple(replace(segment, speaker=None) for segment in transcript.segments)
    warnings = tuple(each for each in transcript.warnings if each.code != by_channel.UNNAMED)
    return replace(transcript, segments=segments, warnings=warnings)


STAGE = Stage(
    wanted=lambda settings: bool(settings.speakers or settings.voices or settings.channel_names),
    apply=_apply,
    needs_words=_needs_words,
    needs_sentences=_needs_words,
    times_stored_words=lambda context: _needs_words(context.settings) and not _is_done(context),
)

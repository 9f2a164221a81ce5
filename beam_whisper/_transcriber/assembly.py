"""Adds the results of a recording's windows up to its transcript."""

import collections
import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from beam_whisper._core import strings
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.languages import language_name
from beam_whisper._core.settings import Settings
from beam_whisper._core.turns import mean_logprob
from beam_whisper._transcriber import script, text
from beam_whisper._transcriber.language import NOT_KNOWN
from beam_whisper._transcriber.segments import Phrase
from beam_whisper.transcript import Audio, Segment, Transcript, TranscriptWarning, Word

_Timed = TypeVar("_Timed", Segment, Word, TranscriptWarning)
_TOUCHING_SECONDS = 1.0
_UNKNOWN_LANGUAGES = {message: code for code, message in NOT_KNOWN.items()}


@dataclass(frozen=True)
class Part:
    """What a window adds to a transcript."""

    phrases: Sequence[Phrase] = ()
    warnings: Sequence[TranscriptWarning] = ()
    speech_seconds: float = 0.0
    retimed: Sequence[Segment] = ()  # in place of phrases, for a stored transcript


def transcript(
    audio: Audio,
    settings: Settings,
    model: str,
    seconds: float,
    parts: Sequence[Part],
    found: Iterable[Segment],
    language: str | None,
) -> Transcript:
    """`language` stands if there are no words to tell it by. Raises `RecordingError`."""
    duration = round(seconds, 3)
    segments = ordered(found, duration)
    segments = tuple(script.respelled(segment, settings.language) for segment in segments)
    warnings = _joined(warning for part in parts for warning in part.warnings)
    _check_language(model, segments, warnings)
    return Transcript(
        id=name(audio),
        source=audio.path,
        transcribed_at=now(),
        duration=duration,
        speech_seconds=min(round(sum(part.speech_seconds for part in parts), 3), duration),
        language=_main_language(segments) or language,
        model=model,
        text=strings.join(segment.text for segment in segments),
        avg_logprob=mean_logprob(segments),
        segments=segments,
        warnings=tuple(_within(warning, duration) for warning in warnings),
        metadata=audio.metadata,
    )


def name(audio: Audio) -> str:
    return audio.id or audio.path or ""


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def ordered(segments: Iterable[Segment], duration: float) -> tuple[Segment, ...]:
    in_order = sorted(segments, key=lambda segment: (segment.start, segment.channel or 0))
    return tuple(_within(segment, duration) for segment in in_order)


def _check_language(
    model: str, segments: Sequence[Segment], warnings: Sequence[TranscriptWarning]
) -> None:
    """Fails a recording that is mostly in languages that the model does not have."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for warning in warnings:
        if code := _UNKNOWN_LANGUAGES.get(warning.message):
            seconds[code] += warning.end - warning.start
    if sum(seconds.values()) > sum(segment.end - segment.start for segment in segments):
        code = max(seconds, key=seconds.__getitem__)
        raise RecordingError(
            "bad_language",
            f"It is in {language_name(code)} ({code}), which {model} does not know. "
            "Use another model, or give --language if it is not.",
        )


def _main_language(segments: Sequence[Segment]) -> str | None:
    letters: collections.Counter[str | None] = collections.Counter()
    for segment in segments:
        letters[segment.language] += text.letters(segment.text)
    return letters.most_common(1)[0][0] if letters else None


def _joined(warnings: Iterable[TranscriptWarning]) -> list[TranscriptWarning]:
    """In order, with one warning for a stretch that several windows share."""
    joined: list[TranscriptWarning] = []
    for warning in sorted(warnings, key=lambda warning: warning.start):
        last = joined[-1] if joined else None
        if (
            last
            and last.message == warning.message
            and warning.start - last.end < _TOUCHING_SECONDS
        ):
            joined[-1] = replace(last, end=max(last.end, warning.end))
        else:
            joined.append(warning)
    return joined


def _within(timed: _Timed, duration: float) -> _Timed:
    start, end = (min(round(seconds, 3), duration) for seconds in (timed.start, timed.end))
    changes: dict[str, Any] = {"start": start, "end": end}
    if isinstance(timed, Segment):
        changes["words"] = tuple(_within(word, duration) for word in timed.words)
    return replace(timed, **changes)

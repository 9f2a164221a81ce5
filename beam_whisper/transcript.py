"""The values that go into a transcription and come out of it. Times are in seconds."""

import dataclasses as _dataclasses
import math as _math
import numbers as _numbers
import os as _os
from collections.abc import Mapping as _Mapping
from dataclasses import dataclass as _dataclass
from dataclasses import field as _field
from typing import Any

_EMPTY_CELLS = ("nan", "<NA>")  # as pandas gives them


@_dataclass(frozen=True)
class Audio:
    """A recording, with what is known about it. Give one of `path`, `data` and `samples`.

    Attributes:
        path: A path, or a URI on any Beam filesystem. Bytes given here are taken as `data`.
        data: The bytes of an audio or video file.
        samples: Floats in -1..1, or integers, shaped (frames,), (frames, channels) or
            (channels, frames).
        sample_rate: The rate of `samples`.
        id: The result's id. Default: the path.
        language: Wins over the language of the run.
        prompt: Wins over the prompt of the run.
        audio_track: A sound track's number or language. Wins over that of the run.
        speakers: "auto", how many speak, or a range such as "2-4". Wins over that of the run.
        offset: Where the span to transcribe starts. The result's times count from here.
        duration: The length of the span. Default: to the end.
        metadata: Copied to the result.
    """

    path: str | None = None
    data: bytes | None = _field(default=None, repr=False, kw_only=True)
    samples: Any = _field(default=None, repr=False, kw_only=True)
    sample_rate: int = _field(default=16_000, kw_only=True)
    id: str | None = _field(default=None, kw_only=True)
    language: str | None = _field(default=None, kw_only=True)
    prompt: str | None = _field(default=None, kw_only=True)
    audio_track: int | str | None = _field(default=None, kw_only=True)
    speakers: int | str | None = _field(default=None, kw_only=True)
    offset: float = _field(default=0.0, kw_only=True)
    duration: float | None = _field(default=None, kw_only=True)
    metadata: dict[str, Any] = _field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        for name, value in self._plain_values().items():
            object.__setattr__(self, name, value)
        if sum(given is not None for given in (self.path, self.data, self.samples)) != 1:
            raise ValueError("Audio takes exactly one of path, data and samples.")
        for name, kind in (("path", str), ("data", bytes), ("language", str), ("prompt", str)):
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}.")
        if not (isinstance(self.sample_rate, _numbers.Real) and self.sample_rate > 0):
            raise ValueError(f"sample_rate must be a number above 0, not {self.sample_rate!r}.")
        if not isinstance(self.metadata, _Mapping):
            raise TypeError(f"metadata must be a dict, not {type(self.metadata).__name__}.")
        for name, seconds in (("offset", self.offset), ("duration", self.duration or 0)):
            if not (isinstance(seconds, _numbers.Real) and _math.isfinite(seconds)):
                raise ValueError(f"{name} must be a number of seconds, not {seconds!r}.")
        if self.offset < 0 or (self.duration is not None and self.duration <= 0):
            raise ValueError("A span needs an offset of 0 or more and a duration above 0.")

    def _plain_values(self) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for name in ("id", "language", "prompt", "audio_track", "speakers", "offset", "duration"):
            value = getattr(self, name)
            if not isinstance(value, str) and str(value) in _EMPTY_CELLS:
                plain[name] = 0.0 if name == "offset" else None
            elif name == "id" and isinstance(value, _numbers.Integral):
                plain[name] = str(value)
        metadata: Any = self.metadata
        if metadata is None or hasattr(metadata, "to_dict"):  # a row from pandas
            plain["metadata"] = {} if metadata is None else metadata.to_dict()
        path: Any = self.path
        if isinstance(path, _os.PathLike):
            plain["path"] = _os.fsdecode(path)
        elif isinstance(path, bytes | bytearray | memoryview) and self.data is None:
            plain |= {"path": None, "data": bytes(path)}
        if isinstance(self.data, bytearray | memoryview):
            plain["data"] = bytes(self.data)
        return plain


@_dataclass(frozen=True)
class Word:
    start: float
    end: float
    word: str
    probability: float | None = None


@_dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    channel: int | None = None
    avg_logprob: float | None = None
    compression_ratio: float | None = None
    words: tuple[Word, ...] = ()
    language: str | None = None
    speaker: str | None = None


@_dataclass(frozen=True)
class TranscriptWarning:
    """A stretch of a transcript that a person should check."""

    code: str
    message: str
    start: float
    end: float


@_dataclass(frozen=True)
class Redaction:
    """When something was said that is left out, with a margin.

    `kind` is "number", "email", "name", "birthdate", "address" or "secret".
    """

    kind: str
    start: float
    end: float


@_dataclass(frozen=True, kw_only=True)
class Transcript:
    id: str
    source: str | None
    transcribed_at: str
    duration: float
    speech_seconds: float
    language: str | None
    model: str
    text: str
    avg_logprob: float | None = None
    segments: tuple[Segment, ...] = ()
    warnings: tuple[TranscriptWarning, ...] = ()
    metadata: dict[str, Any] = _field(default_factory=dict)
    redactions: tuple[Redaction, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain dicts and lists, as in the JSON record."""
        return _plain(self)

    def to_srt(self) -> str:
        """Subtitles. They need `timestamps="word"` to follow the speech closely."""
        from beam_whisper._sinks import cues, texts  # which import this module

        return texts.srt(self, cues.CueLimits())


@_dataclass(frozen=True)
class Failure:
    """A recording that has no transcript. `reason` is a stable code, `message` is for people."""

    id: str
    source: str | None
    reason: str
    message: str
    attempts: int = 1
    metadata: dict[str, Any] = _field(default_factory=dict, hash=False)


def _plain(value: Any) -> Any:
    """`dataclasses.asdict` would give tuples, and takes three times as long over words."""
    if value is None or isinstance(value, float | str):
        return value
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return _plain(vars(value)) if _dataclasses.is_dataclass(value) else value

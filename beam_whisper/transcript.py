"""The values that go into a transcription and come out of it. Times are in seconds."""

from dataclasses import dataclass as _dataclass
from dataclasses import field as _field
from typing import Any


@_dataclass(frozen=True)
class Audio:
    """A recording, with what is known about it. Give one of `path`, `data` and `samples`.

    Attributes:
        path: A path, or a URI on any Beam filesystem.
        data: The bytes of an audio or video file.
        samples: An array shaped (frames,) or (frames, channels): floats in -1..1, or integers.
        sample_rate: The rate of `samples`.
        id: The result's id. Default: the path.
        language: Wins over the language of the run.
        prompt: Wins over the prompt of the run.
        offset: Where the span to transcribe starts. The result's times count from here.
        duration: The length of the span. Default: to the end.
        metadata: Copied to the transcript.
    """

    path: str | None = None
    data: bytes | None = _field(default=None, repr=False, kw_only=True)
    samples: Any = _field(default=None, repr=False, kw_only=True)
    sample_rate: int = _field(default=16_000, kw_only=True)
    id: str | None = _field(default=None, kw_only=True)
    language: str | None = _field(default=None, kw_only=True)
    prompt: str | None = _field(default=None, kw_only=True)
    offset: float = _field(default=0.0, kw_only=True)
    duration: float | None = _field(default=None, kw_only=True)
    metadata: dict[str, Any] = _field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.path, self.data, self.samples)) != 1:
            raise ValueError("Audio takes exactly one of path, data and samples.")
        if self.offset < 0 or (self.duration is not None and self.duration <= 0):
            raise ValueError("A span needs an offset of 0 or more and a duration above 0.")


@_dataclass(frozen=True)
class Word:
    start: float
    end: float
    word: str


@_dataclass(frozen=True)
class Segment:
    start: float
    end: float
    text: str
    channel: int | None = None
    avg_logprob: float | None = None
    compression_ratio: float | None = None
    words: tuple[Word, ...] = ()


@_dataclass(frozen=True)
class TranscriptWarning:
    """A stretch of a transcript that a person should check."""

    code: str
    message: str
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


@_dataclass(frozen=True)
class Failure:
    """A recording that has no transcript. `reason` is a stable code, `message` is for people."""

    id: str
    source: str | None
    reason: str
    message: str
    attempts: int = 1

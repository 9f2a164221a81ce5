"""What a worker and its decoder process say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from beam_whisper.transcript import Audio


@dataclass(frozen=True)
class Order:
    """Asks for a recording's windows, or for its duration alone."""

    audio: Audio
    remote_size: int | None = None  # set if the file's bytes must be asked for with `Read`
    measure_only: bool = False
    samples_only: bool = False  # blocks shaped (frames, channels), in place of windows
    channels: str = "mix"  # as the setting of that name
    detect_speech: bool = True
    track: int | str | None = None  # which sound track: its number from 0, or its language tag
    language: tuple[str, ...] = ()  # Whisper's codes; without `track`, a track so tagged is taken
    # For each channel, the start and end of each window, where they are not to be chosen.
    spans: Mapping[int | None, Sequence[tuple[float, float]]] | None = None


def track_named(setting: str | None) -> int | str | None:
    """`Order.track`, from the setting `audio_track`."""
    return int(setting) if setting and setting.isdigit() else setting


@dataclass(frozen=True)
class Read:
    start: int
    count: int


@dataclass(frozen=True)
class Alive:
    """Sent during a long stretch without windows, which must not look like a hang."""


@dataclass(frozen=True)
class End:
    duration: float | None
    # If `channels="auto"` took the channels apart: the one whose speech the mixed windows hold.
    first_channel: int | None = None

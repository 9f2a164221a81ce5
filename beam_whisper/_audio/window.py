"""Audio of one channel that is sent to the model whole. Long pauses are cut out of it."""

import bisect
import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from beam_whisper._core.units import SAMPLE_RATE, WINDOW_SECONDS

FRAME = 512
FRAME_SECONDS = FRAME / SAMPLE_RATE
MAX_FRAMES = int(WINDOW_SECONDS / FRAME_SECONDS)
# Thresholds on the score of the voice activity detector (VAD).
VAD_ONSET, _VAD_OFFSET = 0.5, 0.25  # at which speech starts, and below which it ends
VAD_HIGH, _VAD_CERTAIN = 0.9, 0.98
_FAINT_PEAK = 0.1
MIN_STRETCH, _STRETCH_PAUSE = 62, 8  # frames: 2 s of speech, and a pause of 0.25 s
MAX_SHORTENING = 12  # frames that may go from a short pause. More go only from a long one


@dataclass(frozen=True, eq=False)
class Window:
    samples: np.ndarray  # float32, or int16 once levelled. The last frame may be short
    scores: np.ndarray  # how likely each frame is to be speech
    times: np.ndarray  # when each frame begins in the recording
    channel: int | None = None

    @classmethod
    def unbroken(
        cls, start: float, samples: np.ndarray, scores: np.ndarray, channel: int | None = None
    ) -> "Window":
        return cls(samples, scores, start + np.arange(len(scores)) * FRAME_SECONDS, channel)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, frames: slice | np.ndarray) -> "Window":
        """Takes a range of frames, or a mask of them."""
        if isinstance(frames, slice):
            first, after, _ = frames.indices(len(self))
            samples = self.samples[first * FRAME : after * FRAME]
        elif frames.all():
            samples = self.samples
        else:
            samples = self.samples[frames.repeat(FRAME)[: len(self.samples)]]
        return Window(samples, self.scores[frames], self.times[frames], self.channel)

    def __add__(self, later: "Window") -> "Window":
        names = ("samples", "scores", "times")
        joined = {n: np.concatenate([getattr(self, n), getattr(later, n)]) for n in names}
        return replace(self, **joined)

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def start(self) -> float:
        return float(self.times[0])

    @property
    def end(self) -> float:
        return self.span(0, self.seconds)[1]

    @functools.cached_property
    def speech_seconds(self) -> float:
        return min(float(speech_mask(self.scores).sum()) * FRAME_SECONDS, self.seconds)

    @functools.cached_property
    def confident(self) -> np.ndarray:
        return confident_mask(self.scores)

    def span(self, start: float, end: float) -> tuple[float, float]:
        """When these seconds of the window are in the recording."""
        [[start, end]] = self.spans(np.array([[start, end]])).tolist()
        return start, end

    def spans(self, seconds: np.ndarray) -> np.ndarray:
        """As `span`, for rows of a start and an end. At a cut, each stays on its own side."""
        frames = (seconds / FRAME_SECONDS + [1e-6, -1e-6]).astype(int)
        frames = np.minimum(np.maximum.accumulate(frames, axis=1), len(self) - 1)
        return self.times[frames] + seconds - frames * FRAME_SECONDS

    def skips(self) -> np.ndarray:
        """The seconds that were cut out before each frame."""
        return np.diff(self.times, prepend=self.times[:1] - FRAME_SECONDS) - FRAME_SECONDS

    def long_pauses(self) -> list[int]:
        """The frames before which one was cut out."""
        return np.flatnonzero(self.skips() > (MAX_SHORTENING + 0.5) * FRAME_SECONDS).tolist()

    @functools.cached_property
    def power(self) -> np.ndarray:
        samples, missing = self.samples.astype(np.float32, copy=False), -len(self.samples) % FRAME
        frames = (np.pad(samples, (0, missing)) if missing else samples).reshape(-1, FRAME)
        return np.einsum("ij,ij->i", frames, frames) / FRAME

    def levelled(self) -> "Window":
        """In 16 bits. Faint audio is turned up, as Whisper hears it worse, and overloud down."""
        scale = 32768 if self.samples.dtype == np.int16 else 1
        peak = max(float(self.samples.max()), -float(self.samples.min())) / scale
        gain = 0.3 / peak if 1e-6 < peak < _FAINT_PEAK else 1 / max(peak, 1)
        if gain == 1 and scale != 1:
            return self
        scaled = np.rint(self.samples * np.float32(gain * 32768 / scale))
        return replace(self, samples=np.clip(scaled, -32768, 32767).astype(np.int16))

    @functools.cached_property
    def pcm(self) -> bytes:
        return self.levelled().samples.tobytes()

    @functools.cached_property
    def stretches(self) -> list[tuple[int, int]]:
        """Its frames, in parts long enough to have a language. Longer pauses divide first."""
        sure = self.scores >= VAD_HIGH
        speech = runs(bridged(sure, _STRETCH_PAUSE))
        pauses = [(end, start) for (_, end), (start, _) in itertools.pairwise(speech)]
        before = np.concatenate([[0], np.cumsum(sure)]).tolist()
        cuts = [0, len(self)]
        for end, start in sorted(pauses, key=lambda p: self.times[p[0]] - self.times[p[1]]):
            place = bisect.bisect(cuts, end)
            sides = before[end] - before[cuts[place - 1]], before[cuts[place]] - before[start]
            if min(sides) >= MIN_STRETCH:
                cuts.insert(place, (end + start) // 2)
        return list(itertools.pairwise(cuts))


def speech_mask(scores: np.ndarray) -> np.ndarray:
    """Runs of frames above the offset threshold that somewhere reach the onset threshold."""
    mask = np.zeros(len(scores), bool)
    for start, end in runs(scores >= _VAD_OFFSET):
        mask[start:end] = scores[start:end].max() >= VAD_ONSET
    return mask


def confident_mask(scores: np.ndarray) -> np.ndarray:
    """Runs of very high scores. Speech holds them for a while; barks and music seldom do."""
    mask = np.zeros(len(scores), bool)
    for start, end in runs(scores >= VAD_HIGH):
        mask[start:end] = end - start >= 3 and scores[start:end].max() >= _VAD_CERTAIN
    return mask


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and the end of each run of True."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def bridged(mask: np.ndarray, frames: int) -> np.ndarray:
    """With the gaps between its runs filled, where they are shorter than this."""
    filled = mask.copy()
    for (_, end), (start, _) in itertools.pairwise(runs(mask)):
        filled[end:start] = start - end < frames
    return filled


def widened(mask: np.ndarray, before: int, after: int) -> np.ndarray:
    wide = mask.copy()
    for start, end in runs(mask):
        wide[max(start - before, 0) : end + after] = True
    return wide


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)

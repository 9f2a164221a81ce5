"""Short stretches in which one person speaks alone, and what is known of each one's voice."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from beam_whisper._core import arrays
from beam_whisper._core.units import SAMPLE_RATE

FRAME = 270  # samples between the segmentation network's outputs
STEP = 296 * FRAME  # about 5 s. A chunk is two steps, so the network hears everything twice
OVERHANG = 721  # samples that a chunk's last frame needs beyond its two steps
VOICES = 3  # that the network tells apart within a chunk
BLOCK_STEPS = 24
_FULL_SECONDS = 1.5
_TRACKS_OF_A_CHANNEL = VOICES * 2**32


class Pieces(NamedTuple):
    """Each array has a row for each piece."""

    spans: np.ndarray  # its start and end, in seconds
    tracks: np.ndarray  # one in each of its two chunks. A track is one voice within one chunk
    embeddings: np.ndarray
    cepstra: np.ndarray  # the shape of its mean spectrum

    @classmethod
    def joined(cls, parts: Iterable["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def decode(cls, content: bytes) -> "Pieces":
        return cls(**arrays.decode(content))

    def encode(self) -> bytes:
        return arrays.encode(self._asdict())

    def placed(self, steps: int, channel: int) -> "Pieces":
        """From their place in a block to that in the recording."""
        tracks = self.tracks + steps * VOICES + channel * _TRACKS_OF_A_CHANNEL
        return self._replace(spans=self.spans + steps * STEP / SAMPLE_RATE, tracks=tracks)

    def only(self, rows: np.ndarray) -> "Pieces":
        return Pieces(*(array[rows] for array in self))

    @property
    def seconds(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def weights(self) -> np.ndarray:
        """1 for a full piece. A shorter one says less about its voice."""
        return np.minimum(self.seconds / _FULL_SECONDS, 1) ** 1.5

    @property
    def channels(self) -> np.ndarray:
        return self.tracks[:, 0] // _TRACKS_OF_A_CHANNEL


def with_context(samples: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Regroups a stream of (frames, channels) into blocks with a step to spare at each end.

    Each comes with the number of steps before it.
    """
    size = (BLOCK_STEPS + 2) * STEP + OVERHANG
    held: list[np.ndarray] = []
    steps = 0
    for part in samples:
        held = [*(held or [np.zeros((STEP, 1), np.float32)]), part]
        while sum(map(len, held)) >= size:
            whole = _joined(held)
            yield steps, whole[:size]
            held, steps = [whole[BLOCK_STEPS * STEP :]], steps + BLOCK_STEPS
    if held:
        rest = _joined(held)
        yield steps, np.pad(rest, ((0, -len(rest) % STEP + STEP + OVERHANG), (0, 0)))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """A recording may gain channels on the way."""
    channels = max(part.shape[1] for part in parts)
    return np.concatenate([np.pad(p, ((0, 0), (0, channels - p.shape[1]))) for p in parts])

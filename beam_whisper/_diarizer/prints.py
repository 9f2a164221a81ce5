"""Voice prints: the mean of a speaker's embeddings, split into the voice and its surroundings.

They exist only for the default encoders, for which `benchmarks.speakers_whitening` fits the split.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from beam_whisper._diarizer.pieces import Pieces

# A projection of embeddings, then as the last row their mean, already projected.
WHITENING = Path(__file__).parents[1] / "_data" / "voice_whitening.npy"
VOICE_COLUMNS = 160  # of the projection. The others are for the surroundings
_RESEMBLYZER_COLUMNS = 256


class Prints(NamedTuple):
    """Each array has a row for each speaker."""

    voices: np.ndarray  # of length 1
    surroundings: np.ndarray  # what the room, the microphone and the line add
    weights: np.ndarray  # how many full pieces it is made of

    @classmethod
    def of(cls, pieces: Pieces, shares: np.ndarray | None = None) -> "Prints":
        """Without `shares`, all pieces are one speaker's."""
        projection, mean = _whitening()
        voices, surroundings = np.hsplit(pieces.embeddings @ projection - mean, [VOICE_COLUMNS])
        mass = pieces.weights[:, None] * (1 if shares is None else shares) + 1e-9
        weights = mass.sum(0)
        return cls(
            _unit(mass.T @ _unit(voices)), (mass / weights).T @ surroundings, weights=weights
        )

    @property
    def noise(self) -> np.ndarray:
        """The variance that is left in a print for having few pieces, over that of the voice."""
        return 1 / (self.weights + 0.5)

    def cosines(self, others: "Prints") -> np.ndarray:
        return self.voices @ others.voices.T


def can_be_made(pieces: Pieces) -> bool:
    """The default embeddings are known by their width, and Resemblyzer's part is never negative."""
    is_as_wide = pieces.embeddings.shape[1] == len(_whitening()[0])
    return is_as_wide and not (pieces.embeddings[:, :_RESEMBLYZER_COLUMNS] < 0).any()


@functools.cache
def _whitening() -> tuple[np.ndarray, np.ndarray]:
    rows = np.load(WHITENING).astype(np.float32)
    return rows[:-1], rows[-1]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)

"""Fits the projection that splits an embedding into a voice and its surroundings.

    python -m benchmarks.speakers_whitening

It is within-class covariance normalisation. The voices are clips of FLEURS (Conneau et al.,
CC BY 4.0), so none is in `benchmarks.speakers`. It takes two CPU-minutes.
"""

import numpy as np
import torch
from scipy import signal

from beam_whisper._diarizer import prints
from beam_whisper._diarizer.analyser import Analyser
from benchmarks import corpus, speakers_corpus

_PIECE, _FRAME = 24_000, 3200  # samples
_PLACES, _PIECES = 7, 3  # for each voice, and in each place
_SURROUNDINGS_COLUMNS = 24


@torch.inference_mode()
def embeddings() -> np.ndarray:
    """Shaped (voices, places, pieces, values). A clip slowed down or sped up is another voice."""
    analyser, random = Analyser("cpu"), np.random.default_rng(0)

    def of_voice(clip: np.ndarray, speed: float) -> np.ndarray:
        clip = signal.resample_poly(clip, 100, round(100 * speed))
        clip = np.resize(clip, max(len(clip), 2 * _PIECE))
        places = []
        for place in range(_PLACES):
            starts = random.integers(0, len(clip) - _PIECE, _PIECES)
            spoken = np.concatenate([clip[start : start + _PIECE] for start in starts])
            places.append(speakers_corpus.heard_elsewhere(spoken, random) if place else spoken)
        samples = torch.tensor(np.concatenate(places), dtype=torch.float32)
        spans = torch.arange(0, len(samples), _PIECE)[:, None] + torch.tensor([0, _PIECE])
        return analyser.describe(samples, spans)[0].unflatten(0, (_PLACES, _PIECES)).numpy()

    files = [row["file"] for row in corpus.table("multilingual") if "FLEURS" in row["credit"]]
    clips = [_without_pauses(corpus.load(corpus.DATA / "multilingual" / file)) for file in files]
    return np.array(
        [
            of_voice(clip, speed)
            for clip in clips
            for speed in (random.uniform(0.86, 0.95), 1, random.uniform(1.05, 1.14))
        ],
        float,
    )


def whitening(pieces: np.ndarray) -> np.ndarray:
    """The content of `prints.WHITENING`."""

    def covariance(groups: np.ndarray) -> np.ndarray:
        """Within groups, whose members lie along the last axis but one."""
        rows = (groups - groups.mean(-2, keepdims=True)).reshape(-1, groups.shape[-1])
        return rows.T @ rows / len(rows) / (1 - 1 / groups.shape[-2])

    places = pieces.mean(2)
    voices = places.mean(1)
    # Part of what sets two places apart is only that other words were said there.
    variances, directions = np.linalg.eigh(covariance(places) - covariance(pieces) / _PIECES)
    variances = variances.clip(0)
    shrunk = directions / np.sqrt(variances / variances.mean() + 1)
    _, axes = np.linalg.eigh(shrunk.T @ (covariance(voices) + covariance(places)) @ shrunk)
    projection = np.hstack(
        [shrunk @ axes[:, -prints.VOICE_COLUMNS :], directions[:, -_SURROUNDINGS_COLUMNS:]]
    )
    return np.vstack([projection, voices.mean(0) @ projection]).astype(np.float16)


def _without_pauses(samples: np.ndarray) -> np.ndarray:
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    levels = frames.std(1)
    return frames[levels > 0.12 * np.quantile(levels, 0.9)].ravel()


if __name__ == "__main__":
    np.save(prints.WHITENING, whitening(embeddings()))

"""Silences the tones of a telephone's keys (DTMF), which give away a number that is keyed in."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_HERTZ = (697, 770, 852, 941, 1209, 1336, 1477, 1633)  # a key is one of each four
_STEP_SECONDS = 0.01  # and a frame is two steps
_STEADY = 3  # frames: the shortest tone lasts 40 ms
_BOTH, _EACH = 0.8, 0.1  # the least shares of a frame's power that a key's two tones hold
_MARGIN = 5  # steps, for the tone's edges and its echo
_CONTEXT = 2 * (_MARGIN + _STEADY)  # steps
_AT_ONCE = 200  # steps


def without_tones(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Blocks are shaped (samples, channels). A tone on one channel silences them all."""
    step = round(rate * _STEP_SECONDS)
    held: list[np.ndarray] = []
    size = given = 0  # of the held samples: how many, and how many only serve as context
    for block in blocks:
        held.append(block)
        size += len(block)
        if size >= _AT_ONCE * step:
            samples, stop = np.concatenate(held), (size // step - _CONTEXT) * step
            yield _silenced(samples, rate, step)[given:stop]
            given = _CONTEXT * step
            held, size = [samples[stop - given :]], size - stop + given
    if held:
        yield _silenced(np.concatenate(held), rate, step)[given:]


def _silenced(samples: np.ndarray, rate: int, step: int) -> np.ndarray:
    result = samples.copy()
    for channel in samples.T if len(samples) > (_STEADY + 1) * step else ():
        keys = sliding_window_view(_keys(channel, rate, step), _STEADY)
        for first in np.flatnonzero((keys == keys[:, :1]).all(axis=1) & (keys[:, 0] >= 0)):
            result[max(first - _MARGIN, 0) * step : (first + _STEADY + 1 + _MARGIN) * step] = 0
    return result


def _keys(channel: np.ndarray, rate: int, step: int) -> np.ndarray:
    """For each frame, the key that sounds in it, or -1."""
    frames = sliding_window_view(channel, 2 * step)[::step]
    frames = frames - frames.mean(axis=1, keepdims=True)
    window = np.hanning(2 * step)
    waves = np.exp(2j * np.pi / rate * np.outer(np.arange(2 * step), _HERTZ)) * window[:, None]
    power = np.square(frames) @ window * window.sum() / 2
    shares = (np.square(abs(frames @ waves)) / (power[:, None] + 1e-12)).reshape(-1, 2, 4)
    strongest = shares.max(axis=2)
    is_key = (strongest.sum(axis=1) > _BOTH) & (strongest.min(axis=1) > _EACH)
    return np.where(is_key, shares.argmax(axis=2) @ (4, 1), -1)

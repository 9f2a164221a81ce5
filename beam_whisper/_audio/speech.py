"""How likely each 32 ms frame is to hold speech, by the Silero model."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from beam_whisper._audio.window import FRAME

_MODEL = Path(__file__).parents[1] / "_data" / "silero_vad_16k_sequence.onnx"
_CONTEXT = 64
_LEVEL_FRAMES = 48  # about 1.5 s each way
_WANTED_PEAK = 0.3
_MAX_GAIN = 100.0


@functools.cache
def _session() -> Any:
    import onnxruntime  # a process that only reads headers has no use for it

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(_MODEL, options, providers=["CPUExecutionProvider"])


class SpeechDetector:
    """Scores one channel, block after block."""

    def __init__(self) -> None:
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._context = np.zeros(_CONTEXT, np.float32)
        self._peaks = np.zeros(_LEVEL_FRAMES, np.float32)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Takes a whole number of frames."""
        peaks = np.abs(samples).reshape(-1, FRAME).max(axis=1)
        if not peaks.any():
            return np.zeros(len(peaks), np.float32)
        with_context = np.concatenate([self._context, samples])
        self._context = samples[-_CONTEXT:]
        frames = sliding_window_view(with_context, FRAME + _CONTEXT)[::FRAME]
        inputs = {"input": frames * self._gains(peaks)[:, None], "h": self._hidden, "c": self._cell}
        scores, self._hidden, self._cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        return scores.reshape(-1)

    def _gains(self, peaks: np.ndarray) -> np.ndarray:
        """The model misses faint speech, so it hears faint passages turned up."""
        known = np.concatenate([self._peaks, peaks])
        self._peaks = known[-_LEVEL_FRAMES:]
        nearby = sliding_window_view(np.pad(known, (0, _LEVEL_FRAMES)), 2 * _LEVEL_FRAMES + 1)
        level = np.maximum(nearby.max(axis=1), _WANTED_PEAK / _MAX_GAIN)
        return np.maximum(_WANTED_PEAK / level, 1 / np.maximum(level, 1))

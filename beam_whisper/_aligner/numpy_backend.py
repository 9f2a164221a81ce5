"""The network's operations in NumPy, for clients of someone else's server."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from beam_whisper._aligner.spectrogram import log_mel


class NumpyBackend:
    def tensor(self, array: np.ndarray) -> np.ndarray:
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array

    def array(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def concatenate(self, tensors: Sequence[np.ndarray], axis: int) -> np.ndarray:
        return np.concatenate(tensors, axis)

    def spectrograms(self, windows: Sequence[bytes], bands: int) -> np.ndarray:
        return np.stack([log_mel(pcm, bands) for pcm in windows])

    def convolve(
        self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, stride: int
    ) -> np.ndarray:
        padded = np.pad(x.swapaxes(1, 2), ((0, 0), (1, 1), (0, 0)))
        taps = sliding_window_view(padded, 3, axis=1)[:, ::stride]
        rows = taps.reshape(*taps.shape[:2], -1)
        return self.linear(weight.reshape(len(weight), -1), bias)(rows).swapaxes(1, 2)

    def linear(
        self, weight: np.ndarray, bias: np.ndarray | None
    ) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: x @ weight.T if bias is None else x @ weight.T + bias

    def norm(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + 1e-5)
        return x * weight + bias

    def gelu(self, x: np.ndarray) -> np.ndarray:
        return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))

    def attend(
        self, q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray:
        # One head's scores fit in the CPU's cache, and all heads' together do not.
        heads = (np.s_[:, head : head + 1] for head in range(q.shape[1]))
        mixed = [self.attention_weights(q[head], k[head], mask) @ v[head] for head in heads]
        return np.concatenate(mixed, 1)

    def attention_weights(
        self, q: np.ndarray, k: np.ndarray, mask: np.ndarray | None = None
    ) -> np.ndarray:
        x = q * q.shape[-1] ** -0.5 @ k.swapaxes(2, 3)
        if mask is not None:
            x = np.where(mask, x, -1e4)
        x -= x.max(axis=-1, keepdims=True)
        np.exp(np.maximum(x, -60, out=x), out=x)  # subnormals are very slow
        x /= x.sum(axis=-1, keepdims=True)
        return x

    def log_softmax(self, x: np.ndarray) -> np.ndarray:
        x = x - x.max(axis=-1, keepdims=True)
        return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))

"""The network's operations in torch, on the server's device and at its precision."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_whisper._aligner.spectrogram import FFT, HOP, mel_filters, padded


@dataclass
class TorchBackend:
    device: torch.device
    dtype: torch.dtype

    def tensor(self, array: np.ndarray) -> Tensor:
        dtype = self.dtype if array.dtype.kind == "f" else None
        return torch.tensor(array).to(self.device, dtype)

    def array(self, tensor: Tensor) -> np.ndarray:
        return tensor.float().cpu().numpy()

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(tensors), axis)

    def spectrograms(self, windows: Sequence[bytes], bands: int) -> Tensor:
        samples = torch.from_numpy(padded(windows)).to(self.device)
        return log_mel(samples, bands).to(self.dtype)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
        return functional.conv1d(x, weight, bias, stride, padding=1)

    def linear(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
        return functools.partial(functional.linear, weight=weight, bias=bias)

    def norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias)

    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, mask)

    def attention_weights(self, q: Tensor, k: Tensor) -> Tensor:
        return (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1, dtype=torch.float32)

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(-1, dtype=torch.float32)


def log_mel(samples: Tensor, bands: int) -> Tensor:
    """`spectrogram.log_mel` for a batch of padded windows, on their device."""
    window, filters = _constants(bands, samples.device)
    spectrum = torch.stft(samples.float(), FFT, HOP, window=window, return_complex=True)[..., :-1]
    power = filters @ (spectrum.real.square() + spectrum.imag.square())
    level = power.clamp_(min=1e-10).log10_()
    return (level.maximum(level.amax((1, 2), keepdim=True) - 8) + 4) / 4


@functools.cache
def _constants(bands: int, device: torch.device) -> tuple[Tensor, Tensor]:
    # Copied to the device, which waits: another CUDA stream may be the next to read them.
    window = torch.hann_window(FFT, dtype=torch.float32) / 32768
    return window.to(device), torch.tensor(mel_filters(bands)).to(device)

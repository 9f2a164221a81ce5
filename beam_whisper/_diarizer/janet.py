"""JaNet, the voice encoder of the package jadia: two convolutions over Whisper's spectrogram."""

from pathlib import Path

import torch
from torch.nn import functional

from beam_whisper._diarizer import spectra

_BANDS = 80
_SAMPLES = 30_719  # the 192 spectra that the network takes
_RANGE = 8  # powers of ten below a piece's loudest value
_GPU_BATCH = 64


class JaNet:
    def __init__(self, file: Path, device: str) -> None:
        self._weights = torch.load(file, map_location=device, weights_only=True)
        for name in ("conv1.0.weight", "conv2.conv.weight"):
            self._weights[name] = self._weights[name].to(memory_format=torch.channels_last)

    def __call__(self, pieces: torch.Tensor) -> torch.Tensor:
        repeated = pieces[:, torch.arange(_SAMPLES, device=pieces.device) % pieces.shape[1]]
        levels = spectra.mel_power(repeated, _BANDS).mT.clamp(min=1e-10).log10()
        levels = levels.maximum(levels.amax((1, 2), keepdim=True) - _RANGE) / 4 + 1
        # The first layer's output is large, and a CPU is faster while it fits in its cache.
        batches = levels[:, None].split(_GPU_BATCH if levels.is_cuda else 1)
        values = torch.cat([self._features(batch) for batch in batches])
        values = functional.linear(values, *self._layer("classification_head.0")).relu()
        return functional.linear(values, *self._layer("classification_head.3"))

    def _features(self, levels: torch.Tensor) -> torch.Tensor:
        values = functional.conv2d(levels, *self._layer("conv1.0"), (1, 3), (1, 3)).relu_()
        values = self._normalised(functional.avg_pool2d(values, 2), "conv1.2")
        values = functional.conv2d(values, *self._layer("conv2.conv"), padding=1)
        values = self._normalised(values, "conv2.bn").relu_().contiguous()
        # Each band gains a weighted sum of its correlations with the others.
        correlations = values @ values.mT * self._weights["conv2.alignment.weights"]
        values += correlations.sum(-1, keepdim=True) / values.shape[-1] ** 0.5
        values = self._normalised(functional.avg_pool2d(values, 2), "conv2.bn2").flatten(2)
        values += self._weights["positional_embedding"]
        values = functional.layer_norm(values, values.shape[-1:], *self._layer("ln_post"))
        return (values @ self._weights["collapsing_weights"])[..., 0]

    def _layer(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _normalised(self, values: torch.Tensor, name: str) -> torch.Tensor:
        mean, variance = (self._weights[f"{name}.running_{each}"] for each in ("mean", "var"))
        return functional.batch_norm(values, mean, variance, *self._layer(name))

"""Whisper's forward pass, on NumPy or torch.

Times come from the decoder's attention, which no server returns. The libraries that expose it
need torch or converted weights, and a client of someone else's server has neither.
"""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors import safe_open

Tensor = Any  # of the backend. Those below have the batch as their first axis
HEAD_WIDTH = 64  # in every Whisper
ENCODER_STEPS = 1500  # for a window


class Backend(Protocol):
    """Attention takes tensors shaped (batch, heads, rows, width). A mask says what may be seen."""

    def tensor(self, array: np.ndarray) -> Tensor: ...
    def array(self, tensor: Tensor) -> np.ndarray: ...
    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...
    def spectrograms(self, windows: Sequence[bytes], bands: int) -> Tensor: ...
    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor: ...
    def linear(self, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]: ...
    def norm(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor: ...
    def gelu(self, x: Tensor) -> Tensor: ...
    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor: ...
    def attention_weights(self, q: Tensor, k: Tensor) -> Tensor: ...
    def log_softmax(self, x: Tensor) -> Tensor: ...


class Network:
    def __init__(self, folder: Path, backend: Backend) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        self._backend = backend
        self._path = folder / "model.safetensors"
        with safe_open(self._path, "numpy") as file:
            self._names = {name.removeprefix("model."): name for name in file.keys()}  # noqa: SIM118
        # Loaded at first use: the encoder has none where the served model's states are at hand.
        self._weight, self._layer = functools.cache(self._load), functools.cache(self._load_layer)
        self._vocabulary = functools.cache(self._load_vocabulary)
        # OpenAI names the heads whose attention follows the audio.
        pairs = json.loads((folder / "generation_config.json").read_bytes())["alignment_heads"]
        self._alignment_heads = {
            layer: backend.tensor(np.array([head for place, head in pairs if place == layer]))
            for layer, _ in pairs
        }

    def encode(self, spectrograms: Tensor) -> Tensor:
        x = spectrograms
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            x = self._backend.gelu(self._backend.convolve(x, *self._parameters(name), stride))
        x = x.swapaxes(1, 2) + self._weight("encoder.embed_positions.weight")
        for number in range(self.config["encoder_layers"]):
            layer = f"encoder.layers.{number}"
            x = x + self._attend(x, f"{layer}.self_attn")[0]
            x = x + self._feed_forward(x, layer)
        return self._norm(x, "encoder.layer_norm")

    def decode(
        self, states: Tensor, tokens: Tensor, positions: Tensor, masks: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The output, and the alignment heads' attention, shaped (batch, heads, tokens, states).

        The masks say which tokens each token may see, and which states.
        """
        x = self._weight("decoder.embed_tokens.weight")[tokens]
        x = x + self._weight("decoder.embed_positions.weight")[positions]
        kept = []
        for number in range(self.config["decoder_layers"]):
            layer = f"decoder.layers.{number}"
            x = x + self._attend(x, f"{layer}.self_attn", mask=masks[0])[0]
            mixed, queries, keys = self._attend(x, f"{layer}.encoder_attn", states, masks[1])
            x = x + mixed
            x = x + self._feed_forward(x, layer)
            if (heads := self._alignment_heads.get(number)) is not None:
                keys = keys[:, heads]
                # Softmax ignores what all keys share. Without it, half precision is enough.
                keys = keys - keys.mean(2)[:, :, None]
                kept.append(self._backend.attention_weights(queries[:, heads], keys))
        return self._norm(x, "decoder.layer_norm"), self._backend.concatenate(kept, 1)

    def logprobs(self, output: Tensor, first: int = 0, after: int | None = None) -> Tensor:
        """Among this range of the vocabulary."""
        return self._backend.log_softmax(self._vocabulary(first, after)(output))

    def _attend(
        self, x: Tensor, name: str, states: Tensor | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The layer's output, its queries and its keys."""
        normed = self._norm(x, f"{name}_layer_norm")
        source = normed if states is None else states
        queries, keys, values = (
            self._linear(each, f"{name}.{part}_proj")
            .reshape(*each.shape[:2], -1, HEAD_WIDTH)
            .swapaxes(1, 2)
            for part, each in (("q", normed), ("k", source), ("v", source))
        )
        mixed = self._backend.attend(queries, keys, values, mask).swapaxes(1, 2).reshape(x.shape)
        return self._linear(mixed, f"{name}.out_proj"), queries, keys

    def _feed_forward(self, x: Tensor, layer: str) -> Tensor:
        hidden = self._linear(self._norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self._linear(self._backend.gelu(hidden), f"{layer}.fc2")

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return self._layer(name)(x)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return self._backend.norm(x, *self._parameters(name))

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weight(f"{name}.weight"), self._weight(f"{name}.bias")

    def _load(self, name: str) -> Tensor:
        """None for a bias that a layer does not have."""
        if name not in self._names:
            return None
        with safe_open(self._path, "numpy") as file:  # left open, what was read stays in memory
            return self._backend.tensor(file.get_tensor(self._names[name]))

    def _load_layer(self, name: str) -> Callable[[Tensor], Tensor]:
        return self._backend.linear(self._load(f"{name}.weight"), self._load(f"{name}.bias"))

    def _load_vocabulary(self, first: int, after: int | None) -> Callable[[Tensor], Tensor]:
        return self._backend.linear(self._weight("decoder.embed_tokens.weight")[first:after], None)

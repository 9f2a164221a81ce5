"""A BERT token classifier in NumPy.

Transformers' own needs torch in every worker process, and does not import beside the torchvision
that vLLM's CPU build brings.
"""

import json
from pathlib import Path

import numpy as np

from beam_whisper._core import blas
from beam_whisper._stages.redaction.weights import Weights


class Bert:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        weights = Weights(folder)
        self._weight, self._linear = weights.get, weights.linear

    @blas.one_thread()
    def probabilities(self, ids: list[int]) -> np.ndarray:
        """Shaped (tokens, labels)."""
        x = self._weight("bert.embeddings.word_embeddings.weight", ids)
        x += self._weight("bert.embeddings.position_embeddings.weight")[: len(ids)]
        x += self._weight("bert.embeddings.token_type_embeddings.weight")[0]
        x = self._norm(x, "bert.embeddings")
        for number in range(self.config["num_hidden_layers"]):
            layer = f"bert.encoder.layer.{number}"
            x = self._add(
                x, self._attend(x, f"{layer}.attention.self"), f"{layer}.attention.output"
            )
            x = self._add(
                x, _gelu(self._linear(x, f"{layer}.intermediate.dense")), f"{layer}.output"
            )
        return _softmax(self._linear(x, "classifier"))

    def _attend(self, x: np.ndarray, name: str) -> np.ndarray:
        shape = (len(x), self.config["num_attention_heads"], -1)
        queries, keys, values = (
            self._linear(x, f"{name}.{part}").reshape(shape).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        attention = _softmax(queries @ keys.swapaxes(1, 2) * keys.shape[-1] ** -0.5)
        return (attention @ values).swapaxes(0, 1).reshape(x.shape)

    def _add(self, x: np.ndarray, hidden: np.ndarray, name: str) -> np.ndarray:
        return self._norm(x + self._linear(hidden, f"{name}.dense"), name)

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-12)
        return x * self._weight(f"{name}.LayerNorm.weight") + self._weight(f"{name}.LayerNorm.bias")


def _softmax(x: np.ndarray) -> np.ndarray:
    odds = np.exp(np.maximum(x - x.max(axis=-1, keepdims=True), -60))  # subnormals are very slow
    return odds / odds.sum(axis=-1, keepdims=True)


def _gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))

"""OpenAI's Privacy Filter, a token classifier with a mixture of experts, in NumPy."""

import json
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from beam_whisper._core import blas
from beam_whisper._stages.redaction.weights import Weights

_GATE_SLOPE, _GATE_LIMIT = 1.702, 7.0
_FAR = -60.0  # an attention score that counts for nothing. Lower ones give slow subnormals


class PrivacyFilter:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        weights = Weights(folder)
        self._weight, self._linear = weights.get, weights.linear

    @blas.one_thread()
    def probabilities(self, ids: list[int]) -> np.ndarray:
        """Shaped (tokens, labels)."""
        x = self._weight("model.embed_tokens.weight", ids)
        turns = self._rotations(len(ids))
        for number in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            normed = self._norm(x, f"{layer}.input_layernorm")
            x += self._attend(normed, turns, f"{layer}.self_attn")
            x += self._consult(self._norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp")
        return softmax(self._linear(self._norm(x, "model.norm"), "score"), axis=1)

    def _rotations(self, count: int) -> np.ndarray:
        """For each position, a complex factor for each pair of a head's values, scaled by YaRN."""
        rope, size = self.config["rope_parameters"], self.config["head_dim"]
        speeds = rope["rope_theta"] ** -(np.arange(0, size, 2) / size)
        cycles = speeds * rope["original_max_position_embeddings"] / (2 * np.pi)
        ends = np.log([rope["beta_slow"], rope["beta_fast"]])
        speeds *= np.interp(np.log(cycles), ends, [1 / rope["factor"], 1])
        gain = 1 + 0.1 * np.log(rope["factor"])
        return (gain * np.exp(1j * np.outer(np.arange(count), speeds))).astype(np.complex64)

    def _attend(self, x: np.ndarray, turns: np.ndarray, name: str) -> np.ndarray:
        """A token sees those within `reach` of it. A head's sink takes attention from them all."""
        size, reach = self.config["head_dim"], self.config["sliding_window"]
        shape = (len(x), self.config["num_key_value_heads"], -1, size)
        queries, keys, values = (
            self._linear(x, f"{name}.{part}_proj").reshape(shape).transpose(1, 2, 0, 3)
            for part in "qkv"
        )
        queries, keys = ((v.view(np.complex64) * turns).view(np.float32) for v in (queries, keys))
        sinks = self._weight(f"{name}.sinks").reshape(*queries.shape[:2], 1, 1)
        places, blocks = np.arange(len(x)), []
        for first in range(0, len(x), reach):
            own, seen = slice(first, first + reach), slice(max(first - reach, 0), first + 2 * reach)
            scores = queries[:, :, own] @ keys[:, :, seen].swapaxes(2, 3) * size**-0.5
            scores[:, :, abs(places[own, None] - places[seen]) > reach] = -np.inf
            top = np.maximum(scores.max(axis=3, keepdims=True), sinks)
            odds = np.exp(np.maximum(scores - top, _FAR))
            total = odds.sum(axis=3, keepdims=True) + np.exp(sinks - top)
            blocks.append(odds @ values[:, :, seen] / total)
        heads = np.concatenate(blocks, axis=2).transpose(2, 0, 1, 3)
        return self._linear(heads.reshape(len(x), -1), f"{name}.o_proj")

    def _consult(self, x: np.ndarray, name: str) -> np.ndarray:
        """Each token goes to the few experts that the router scores highest."""
        scores = self._linear(x, f"{name}.router")
        chosen = np.argsort(scores, axis=1)[:, -self.config["num_experts_per_tok"] :]
        shares = softmax(np.take_along_axis(scores, chosen, axis=1), axis=1)
        result = np.zeros_like(x)
        for expert in np.unique(chosen).tolist():
            rows, ranks = np.nonzero(chosen == expert)
            both = self._expert(x[rows], f"{name}.experts.gate_up_proj", expert)
            gate, value = np.split(np.minimum(both, _GATE_LIMIT), 2, axis=1)
            hidden = gate * expit(_GATE_SLOPE * gate) * (np.maximum(value, -_GATE_LIMIT) + 1)
            answer = self._expert(hidden, f"{name}.experts.down_proj", expert)
            result[rows] += shares[rows, ranks, None] * answer
        return result

    def _expert(self, x: np.ndarray, name: str, expert: int) -> np.ndarray:
        return x @ self._weight(name, expert) + self._weight(f"{name}_bias", expert)

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        power = np.square(x).mean(axis=1, keepdims=True) + self.config["rms_norm_eps"]
        return x / np.sqrt(power) * self._weight(f"{name}.weight")

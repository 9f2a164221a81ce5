"""The least time that this CPU's matrix and memory rates allow for a piece of work.

Each 30 s of speech needs one pass of the encoder. Each token then reads that window's keys and
values, which no cache holds, and multiplies by the decoder's weights. Nothing else is counted.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from beam_whisper._core import models
from beam_whisper._core.units import WINDOW_SECONDS
from beam_whisper._server import hardware

_STATES = 1500  # of a window


class Rates(NamedTuple):
    products: float  # operations a second: in bfloat16, or without that in int8
    memory: float  # bytes read a second

    def __str__(self) -> str:
        return f"{self.products / 1e9:.0f} GOP/s, and {self.memory / 1e9:.0f} GB/s"


def measure_rates() -> Rates:
    machine = hardware.detect()
    torch.set_num_threads(machine.cores)
    dtype = torch.bfloat16 if machine.bfloat16 else torch.float32
    rows, weights = torch.randn(_STATES, 1024).to(dtype), torch.randn(2048, 1024).to(dtype)
    operations = 2 * len(rows) * weights.numel()
    products = operations / _best_seconds(lambda: rows @ weights.T)
    if not machine.bfloat16:
        quantised = torch.quantize_per_tensor(weights, 0.1, 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(quantised, None)
        seconds = _best_seconds(lambda: torch.ops.quantized.linear_dynamic(rows, packed))
        products = max(products, operations / seconds)
    block = torch.ones(2**27)
    return Rates(products, block.nbytes / _best_seconds(block.sum))


def least_seconds(model: str, speech_seconds: float, tokens: float, rates: Rates) -> float:
    config = models.config_on_disk(model)
    width, encoding, decoding = (
        config["d_model"],
        config["encoder_layers"],
        config["decoder_layers"],
    )
    # In multiples of the width squared, a layer has 12 weights, and 4 more to attend to the audio.
    weights = (12 * encoding + 2 * decoding + 3) * width**2
    attention = 2 * encoding * _STATES * width
    window = 2 * _STATES * (weights + attention) / rates.products
    cache = 2 * decoding * _STATES * width  # in int8
    decoder = 14 * decoding * width**2 + config["vocab_size"] * width
    token = cache / rates.memory + 2 * decoder / rates.products
    return speech_seconds / WINDOW_SECONDS * window + tokens * token


def _best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)

"""The decoder's attention to the audio, from a cache in int8.

Each token reads all of its window's keys and values, so the time goes by their size. vLLM still
allots the cache's blocks. Within one, each head has tiles of keys and then tiles of values.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.attention.attention import get_attention_context

from beam_whisper._aligner.network import ENCODER_STEPS, HEAD_WIDTH
from beam_whisper._server.inside.cpu import jit
from beam_whisper._server.inside.cpu.jit import FLOAT, FLOATS, INT8, INT64, LANES, Code, Value

# A tile is `HEAD_WIDTH` by `HEAD_WIDTH`.
_TILES = math.ceil(ENCODER_STEPS / HEAD_WIDTH)


def replace(layer: Any) -> None:
    """Takes one of vLLM's cross-attention layers, before its cache is made."""
    attention = CrossAttention(layer.num_heads)

    def forward(queries: Tensor, keys: Tensor | None, values: Tensor | None) -> Tensor:
        step, _, cache, _ = get_attention_context(layer.layer_name)
        if step is None:  # vLLM is only measuring memory
            return torch.zeros_like(queries)
        blocks = step.block_table.long()
        if keys is not None and values is not None:
            arriving = step.slot_mapping[::ENCODER_STEPS] // cache.shape[2]
            windows = (each.reshape(len(arriving), ENCODER_STEPS, -1) for each in (keys, values))
            for first, *window in zip(arriving, *windows, strict=True):
                attention.store(cache, blocks[blocks[:, 0] == first][0], *window)
        by_row = blocks.repeat_interleave(step.query_start_loc.diff(), dim=0)
        return attention(cache, by_row, queries.float()).to(queries.dtype)

    layer.kv_cache_torch_dtype, layer.forward = torch.int8, forward


class CrossAttention:
    """A cache is shaped (blocks, heads, steps, 2 * `HEAD_WIDTH`), with whole tiles to a block."""

    def __init__(self, heads: int) -> None:
        self._heads = heads
        # By a window's first block: the keys' units, the values' units, and the values' middles.
        self._scales: dict[int, Tensor] = {}

    def store(self, cache: Tensor, blocks: Tensor, keys: Tensor, values: Tensor) -> None:
        k, k_units, _ = _quantised(keys.float())  # softmax ignores what all keys share
        v, v_units, v_middles = _quantised(values.float())
        self._scales[int(blocks[0])] = torch.stack([k_units, v_units, v_middles])
        k, v = (each.view(_TILES, HEAD_WIDTH, self._heads, HEAD_WIDTH) for each in (k, v))
        tiles = cache.view(len(cache), self._heads, 2, -1, HEAD_WIDTH, HEAD_WIDTH)
        count = tiles.shape[3]
        for block, own_k, own_v in zip(
            blocks.tolist(), k.split(count), v.split(count), strict=False
        ):
            tiles[block, :, 0, : len(own_k)] = own_k.permute(2, 0, 3, 1)
            tiles[block, :, 1, : len(own_v)] = own_v.permute(2, 0, 1, 3)

    def __call__(self, cache: Tensor, blocks: Tensor, queries: Tensor) -> Tensor:
        """`blocks` has the blocks of each query's window."""
        scales = torch.stack([self._scales[first] for first in blocks[:, 0].tolist()])
        k_units, v_units, v_middles = scales.unbind(1)
        count, tile = cache.shape[2] // HEAD_WIDTH, torch.arange(_TILES)
        within = torch.arange(self._heads)[:, None] * cache.stride(1) + tile % count * HEAD_WIDTH**2
        offsets = blocks[:, None, tile // count] * cache.stride(0) + within
        scaled = (queries * k_units / math.sqrt(HEAD_WIDTH)).view(-1, self._heads, 1, HEAD_WIDTH)
        scores = _products(scaled.expand(-1, -1, _TILES, -1), cache, offsets).flatten(2)
        scores[..., ENCODER_STEPS:] = -math.inf
        mixed = _products(scores.softmax(-1), cache, offsets + count * HEAD_WIDTH**2).sum(2)
        return torch.addcmul(v_middles, mixed.flatten(1), v_units)


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each column over its own range: the numbers in whole tiles, their units and their middles."""
    low, high = rows.amin(0), rows.amax(0)
    units, middles = (high - low).clamp_(min=1e-6) / 254, (high + low) / 2
    numbers = torch.zeros(_TILES * HEAD_WIDTH, len(units), dtype=torch.int8)
    numbers[:ENCODER_STEPS] = torch.addcmul(-middles / units, rows, 1 / units).round_()
    return numbers, units, middles


def _products(vectors: Tensor, cache: Tensor, offsets: Tensor) -> Tensor:
    """Each vector times the tile at its offset in the cache."""
    results = torch.empty(*offsets.shape, HEAD_WIDTH)

    def multiply(vectors: Tensor, offsets: Tensor, results: Tensor) -> None:
        kernel()(offsets.numel(), vectors, cache, offsets, results)

    threads = torch.get_num_threads()
    mine, *others = zip(
        *(each.contiguous().chunk(threads) for each in (vectors, offsets, results)), strict=True
    )
    elsewhere = [_pool(threads).submit(multiply, *share) for share in others]
    multiply(*mine)
    for share in elsewhere:
        share.result()
    return results


_pool = functools.cache(ThreadPoolExecutor)


@functools.cache
def kernel() -> Callable[..., None]:
    return jit.compiled(_multiply)


def _multiply(
    code: Code, count: int, vectors: Value, cache: Value, offsets: Value, results: Value
) -> None:
    with code.loop(count) as number:
        tile = code.at(cache, INT8, (code.read(code.at(offsets, INT64, (number, 1)), INT64), 1))
        sums = [code.variable(FLOATS(0)) for _ in range(HEAD_WIDTH // LANES)]
        with code.loop(HEAD_WIDTH) as row:
            code.prefetch(code.at(tile, INT8, (row, HEAD_WIDTH), (HEAD_WIDTH, HEAD_WIDTH // 2)))
            weight = code.read(code.at(vectors, FLOAT, (number, HEAD_WIDTH), (row, 1)), FLOAT)
            for part, total in enumerate(sums):
                some = code.read(
                    code.at(tile, INT8, (row, HEAD_WIDTH), (part, LANES)), jit.vector(INT8)
                )
                more = code.sitofp(some, FLOATS), code.broadcast(weight)
                code.store(code.multiply_add(*more, code.load(total)), total)
        for part, total in enumerate(sums):
            code.write(
                code.at(results, FLOAT, (number, HEAD_WIDTH), (part, LANES)), code.load(total)
            )

"""The encoder's attention in 16-bit integers, which AVX2 multiplies twice as fast as floats.

It is half of a small encoder's work, and no library has such a kernel.
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from beam_whisper._aligner.network import ENCODER_STEPS, HEAD_WIDTH
from beam_whisper._server.inside.cpu import jit
from beam_whisper._server.inside.cpu.jit import (
    FLOAT,
    FLOATS,
    INT16,
    INT32,
    INTS,
    LANES,
    Code,
    Value,
)

# Both products are made of tiles: these rows and columns, each a sum of `HEAD_WIDTH` products.
_ROWS, _COLUMNS = 5, 2 * LANES
_KEYS = math.ceil(ENCODER_STEPS / HEAD_WIDTH) * HEAD_WIDTH
# The largest magnitudes for which such a sum fits 32 bits.
_MAX_QUERY = _MAX_KEY = 5792
_MAX_WEIGHT, _MAX_VALUE = 32_000, 1023
_EXP2 = (0.0779915, 0.2261697, 0.6958335, 0.9999252)  # on 0 to 1, to within 0.01%
_PAIRS = jit.vector(INT16, 2 * LANES)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """For one window. Each has a row for a step, with its heads side by side."""
    q, k, v = (each.reshape(ENCODER_STEPS, -1) for each in (queries, keys, values))
    heads = q.shape[1] // HEAD_WIDTH
    q_units, k_units = (
        _peaks(each).view(heads, -1).amax(1) / limit
        for each, limit in ((q, _MAX_QUERY), (k, _MAX_KEY))
    )
    v_units = _peaks(v) / _MAX_VALUE
    q = _integers(q, q_units.repeat_interleave(HEAD_WIDTH))
    k = _integers(k, k_units.repeat_interleave(HEAD_WIDTH))
    v = _integers(v, v_units)
    # A tile reads its columns' numbers two rows at a time, in one run of memory.
    k = k.view(torch.int32).view(-1, _COLUMNS, heads, HEAD_WIDTH // 2).permute(2, 0, 3, 1)
    v = (v[1::2].int() << 16) | (v[0::2].int() & 0xFFFF)
    v = v.view(-1, HEAD_WIDTH // 2, heads, HEAD_WIDTH // _COLUMNS, _COLUMNS).permute(2, 0, 3, 1, 4)
    q = q.view(_KEYS, heads, HEAD_WIDTH).transpose(0, 1)
    factors = q_units * k_units * (math.log2(math.e) / math.sqrt(HEAD_WIDTH))
    mixed = torch.zeros(heads, ENCODER_STEPS, HEAD_WIDTH)
    scores = torch.empty(_ROWS, _KEYS, dtype=torch.int32)
    weights = torch.zeros(_ROWS, _KEYS, dtype=torch.int16)
    for head in zip(q, k, v, factors, mixed, strict=True):
        kernel()(*(each.contiguous() for each in head), scores, weights)
    result = torch.empty(ENCODER_STEPS, heads, HEAD_WIDTH)
    return torch.mul(mixed.transpose(0, 1), v_units.view(heads, -1), out=result).view(queries.shape)


def _peaks(rows: Tensor) -> Tensor:
    return rows.abs().amax(0).clamp_(min=1e-6)


def _integers(rows: Tensor, units: Tensor) -> Tensor:
    padded = torch.zeros(_KEYS, len(units), dtype=torch.int16)
    padded[:ENCODER_STEPS] = (rows * units.reciprocal()).round_()
    return padded


@functools.cache
def kernel() -> Callable[..., None]:
    return jit.compiled(_head)


def _head(
    code: Code,
    q: Value,
    k: Value,
    v: Value,
    factor: Value,
    out: Value,
    scores: Value,
    weights: Value,
) -> None:
    tile_size = HEAD_WIDTH * _COLUMNS
    with code.loop(ENCODER_STEPS // _ROWS) as block:
        rows = code.at(q, INT16, (block, _ROWS * HEAD_WIDTH))
        with code.loop(math.ceil(ENCODER_STEPS / _COLUMNS)) as tile:
            sums = _tile(code, rows, HEAD_WIDTH, code.at(k, INT16, (tile, tile_size)))
            for (row, half), total in sums.items():
                place = (tile, _COLUMNS), (row, _KEYS), (half, LANES)
                code.write(code.at(scores, INT32, *place), total)
        shares = [
            _softmax(
                code,
                code.at(scores, INT32, (row, _KEYS)),
                code.read(factor, FLOAT),
                code.at(weights, INT16, (row, _KEYS)),
            )
            for row in range(_ROWS)
        ]
        with code.loop(_KEYS // HEAD_WIDTH) as keys, code.loop(HEAD_WIDTH // _COLUMNS) as tile:
            columns = code.at(v, INT16, (keys, HEAD_WIDTH * HEAD_WIDTH), (tile, tile_size))
            sums = _tile(code, code.at(weights, INT16, (keys, HEAD_WIDTH)), _KEYS, columns)
            for (row, half), total in sums.items():
                own_row = code.at(out, FLOAT, (block, _ROWS * HEAD_WIDTH), (row, HEAD_WIDTH))
                address = code.at(own_row, FLOAT, (tile, _COLUMNS), (half, LANES))
                earlier, more = code.read(address, FLOATS), code.sitofp(total, FLOATS)
                code.write(address, code.multiply_add(more, code.broadcast(shares[row]), earlier))


def _tile(code: Code, rows: Value, stride: int, columns: Value) -> dict[tuple[int, int], Value]:
    """The sums, by row and by half of the columns. They all stay in registers."""
    sums = {(row, half): code.variable(INTS(0)) for row in range(_ROWS) for half in range(2)}
    with code.loop(HEAD_WIDTH // 2) as pair:
        halves = [
            code.read(code.at(columns, INT32, (pair, _COLUMNS), (half, LANES)), _PAIRS)
            for half in range(2)
        ]
        for (row, half), total in sums.items():
            two = code.read(code.at(rows, INT16, (row, stride), (pair, 2)), INT32)
            repeated = code.bitcast(code.broadcast(two), _PAIRS)
            products = code.intrinsic("x86.avx2.pmadd.wd", INTS, repeated, halves[half])
            code.store(code.add(code.load(total), products), total)
    return {place: code.load(total) for place, total in sums.items()}


def _softmax(code: Code, scores: Value, factor: Value, weights: Value) -> Value:
    """Writes a row's weights, the largest being `_MAX_WEIGHT`. Gives one over their sum."""
    vectors = math.ceil(ENCODER_STEPS / (4 * LANES)) * 4
    lowest = -(2**31)
    for padding in range(ENCODER_STEPS, vectors * LANES):
        code.write(code.at(scores, INT32, (padding, 1)), INT32(lowest))
    best = code.variable(INTS(lowest))
    with code.loop(vectors // 4) as index:
        for part in range(4):
            some = code.read(code.at(scores, INT32, (index, 4 * LANES), (part, LANES)), INTS)
            code.store(code.intrinsic("smax.v8i32", INTS, code.load(best), some), best)
    top = code.intrinsic("vector.reduce.smax.v8i32", INT32, code.load(best))
    top, factor = code.broadcast(code.sitofp(top, FLOAT)), code.broadcast(factor)
    total = code.variable(INTS(0))
    with code.loop(vectors // 2) as index:
        two = []
        for half in range(2):
            some = code.read(code.at(scores, INT32, (index, 2 * LANES), (half, LANES)), INTS)
            below_top = code.fsub(code.sitofp(some, FLOATS), top)
            two.append(
                _exp2(code, code.multiply_add(below_top, factor, FLOATS(math.log2(_MAX_WEIGHT))))
            )
            code.store(code.add(code.load(total), two[-1]), total)
        both = code.shuffle_vector(*two, jit.vector(INT32, 2 * LANES)(list(range(2 * LANES))))
        code.write(code.at(weights, INT16, (index, 2 * LANES)), code.trunc(both, _PAIRS))
    summed = code.intrinsic("vector.reduce.add.v8i32", INT32, code.load(total))
    return code.fdiv(FLOAT(1), code.sitofp(summed, FLOAT))


def _exp2(code: Code, power: Value) -> Value:
    """Rounded to integers."""
    power = code.intrinsic("x86.avx.max.ps.256", FLOATS, power, FLOATS(-2))
    whole = code.intrinsic("floor.v8f32", FLOATS, power)
    fraction, result = code.fsub(power, whole), FLOATS(_EXP2[0])
    for coefficient in _EXP2[1:]:
        result = code.multiply_add(result, fraction, FLOATS(coefficient))
    exponent = code.shl(code.fptosi(whole, INTS), INTS(23))
    scaled = code.bitcast(code.add(code.bitcast(result, INTS), exponent), FLOATS)
    return code.intrinsic("x86.avx.cvt.ps2dq.256", INTS, scaled)

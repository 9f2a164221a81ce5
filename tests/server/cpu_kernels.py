"""Checks the CPU's kernels. It is a program, since importing vLLM changes global state."""

import beam_whisper._server.inside.site.sitecustomize  # noqa: F401

# isort: split
import functools
import itertools

import torch

from beam_whisper._server.inside.cpu import int8
from beam_whisper._server.inside.cpu.cross_attention import CrossAttention
from beam_whisper._server.inside.cpu.encoder_attention import attend


def linear_layers():
    kernels = (int8.by_onednn, functools.partial(int8.by_onnxruntime, threads=1))
    shapes = ((1500, 384, 1536), (1500, 1536, 384), (3, 512, 512))
    for kernel, (rows, width, columns) in itertools.product(kernels, shapes):
        weight, bias = torch.randn(width, columns), torch.randn(columns)
        multiply = kernel(weight)
        # The largest inputs make the largest sums. Unit rows give the quantised weights back.
        inputs = torch.randn(rows, width).sign()
        inputs[0] = 1
        rounded = multiply(torch.eye(width), None)
        assert (multiply(inputs, bias) - inputs @ rounded - bias).abs().max() < 0.01
        assert (rounded - weight).std() < 0.012, (rounded - weight).std()


def error(found, *qkv):
    heads = (each.unflatten(1, (-1, 64)).transpose(0, 1) for each in qkv)
    exact = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)
    return (found - exact).norm() / exact.norm()


def encoder_attention():
    q, k, v = torch.randn(1500, 3 * 128).chunk(3, dim=1)
    ones = torch.ones(1500, 128)
    # From even to sharp, and then the largest sums that there can be, of either sign.
    cases = [(q * scale, k, v + 1) for scale in (0, 1, 8)] + [
        (ones, ones, ones),
        (ones, -ones, -ones),
    ]
    for case in cases:
        assert error(attend(*case), *case) < 0.003


def cross_attention():
    torch.set_num_threads(2)
    for steps in (64, 256, 1024):
        count = -(-1500 // steps)
        cache = torch.randint(-128, 128, (3 * count, 2, steps, 128), dtype=torch.int8)
        blocks, attention = torch.randperm(len(cache)).view(3, count), CrossAttention(2)
        windows = torch.randn(4, 2, 1500, 128) + torch.randn(4, 2, 1, 128) * 5
        for own, window in zip(blocks[[0, 0, 1, 2]], windows, strict=True):  # one is replaced
            attention.store(cache, own, *window)
        owners, queries = [2, 0, 0, 1, 2], torch.randn(5, 128) * 3
        found = attention(cache, blocks[owners], queries)
        for owner, row, query in zip(owners, found, queries, strict=True):
            assert error(row[None], query[None], *windows[owner + 1]) < 0.01


if __name__ == "__main__":
    torch.manual_seed(0)
    linear_layers()
    encoder_attention()
    cross_attention()

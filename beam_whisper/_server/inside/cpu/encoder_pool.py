"""Encodes windows side by side, each on one core, while the engine decodes.

A small model's steps are too short to share among threads, which then mostly wait for each other.
These are processes because vLLM's kernels share one scratch buffer. Forked, they share the weights.
"""

import mmap
import multiprocessing
import os
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection

import torch
from torch import set_num_threads  # vLLM later replaces it with one that does nothing

Encode = Callable[[torch.Tensor], torch.Tensor]
_NICENESS = 5  # the decoder is one thread, and all else waits for it


class EncoderPool:
    def __init__(self, size: int, encode: Encode, inputs: torch.Tensor, outputs: torch.Tensor):
        """`inputs` and `outputs` are examples of their shapes and types."""
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()
        for _ in range(size):
            self._idle.put(_Helper(encode, _shared_like(inputs), _shared_like(outputs)))
        self._threads = ThreadPoolExecutor(size)

    def submit(self, samples: torch.Tensor) -> Future[torch.Tensor]:
        return self._threads.submit(self._encode, samples)

    def _encode(self, samples: torch.Tensor) -> torch.Tensor:
        helper = self._idle.get()
        try:
            return helper.encode(samples)
        finally:
            self._idle.put(helper)


class _Helper:
    """Its process ends when the engine's does, which closes the pipe."""

    def __init__(self, encode: Encode, inputs: torch.Tensor, outputs: torch.Tensor) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._pipe, theirs = multiprocessing.Pipe()
        if os.fork() == 0:
            try:
                self._pipe.close()
                self._serve(encode, theirs)
            finally:
                os._exit(0)
        theirs.close()

    @torch.inference_mode()
    def encode(self, samples: torch.Tensor) -> torch.Tensor:
        self._inputs.copy_(samples)
        self._pipe.send(None)
        if error := self._pipe.recv():
            raise RuntimeError(f"The encoder failed: {error}")
        return self._outputs.clone()

    @torch.inference_mode()
    def _serve(self, encode: Encode, pipe: Connection) -> None:
        set_num_threads(1)
        os.nice(_NICENESS)
        while True:
            pipe.recv()
            try:
                self._outputs.copy_(encode(self._inputs))
            except Exception as error:
                pipe.send(repr(error))
            else:
                pipe.send(None)


def _shared_like(example: torch.Tensor) -> torch.Tensor:
    return torch.frombuffer(mmap.mmap(-1, example.nbytes), dtype=example.dtype).view(example.shape)

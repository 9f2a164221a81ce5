"""The encoder's output for recent windows, so that the aligner and a retry need not repeat it."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

import torch


class EncoderCache:
    def __init__(self, size: int, submit: Callable[[torch.Tensor], Future[torch.Tensor]]) -> None:
        self._size = size
        self._submit = submit
        self._states: OrderedDict[bytes, Future[torch.Tensor]] = OrderedDict()

    def states(self, samples: torch.Tensor) -> Future[torch.Tensor]:
        key = hashlib.sha1(samples.numpy(), usedforsecurity=False).digest()
        if key not in self._states:
            self._states[key] = self._submit(samples)
        self._states.move_to_end(key)
        if len(self._states) > self._size:
            self._states.popitem(last=False)
        return self._states[key]

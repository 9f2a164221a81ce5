"""What the batches of one worker process share."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from beam_whisper._aligner.local import LocalAligner
from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._core.families import Family
from beam_whisper._server.config import ServerConfig
from beam_whisper._stages.stage import ModelCache


class Resources:
    def __init__(self, config: ServerConfig, decoders: Decoders) -> None:
        self.model = config.model
        self.progress = config.progress
        self.client = config.connect()
        self.decoders = decoders
        self.local_aligner = LocalAligner(config.model)
        self.models = ModelCache()
        self.readers = ThreadPoolExecutor(decoders.size, "reader")
        self._senders = ThreadPoolExecutor(self.client.slots.in_this_process, "window")
        self._config = config
        self._family_lock = threading.Lock()

    def family(self) -> Family:
        """Found when there is first audio for the model, since that may take a request."""
        with self._family_lock:
            return self._config.family

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future:
        """Waits for room on this machine, which is what holds decoding back."""
        slot = self.client.slots.acquire()
        task = self._senders.submit(work, *arguments)
        task.add_done_callback(lambda _: self.client.slots.release(slot))
        return task

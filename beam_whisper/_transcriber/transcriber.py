"""Keeps the server fed: recordings are decoded ahead of it, and many windows are in flight."""

import collections
import functools
import threading
from collections.abc import Sequence

from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._core.settings import Settings
from beam_whisper._core.work import Work
from beam_whisper._server.config import ServerConfig
from beam_whisper._transcriber.batch import Batch
from beam_whisper._transcriber.resources import Resources
from beam_whisper.transcript import Audio, Failure, Transcript


class Transcriber:
    """One for a process. Batches from many threads overlap in it."""

    def __init__(self, config: ServerConfig, decoders: Decoders) -> None:
        self._resources = Resources(config, decoders)
        self.client = self._resources.client
        self._check = functools.cache(config.check)
        self._encoder_passes = 0
        self._lock = threading.Lock()

    def transcribe(
        self, audios: Sequence[Audio | Work], settings: Settings
    ) -> tuple[list[Transcript | Failure], collections.Counter[str]]:
        """A result for each recording, in order, and counts of the work done."""
        items = [each if isinstance(each, Work) else Work(each) for each in audios]
        if not all(work.earlier for work in items):
            self._check(settings)
            self.client.begin_batch()
        batch = Batch(self._resources)
        results = batch.run(items, settings)
        with self._lock:
            self._encoder_passes += batch.counts.totals["encoder_passes"]
        return results, batch.counts.totals

    def take_encoder_passes(self) -> int:
        """Those since the last call. A job cannot read Beam's metrics for its own summary."""
        with self._lock:
            passes, self._encoder_passes = self._encoder_passes, 0
        return passes

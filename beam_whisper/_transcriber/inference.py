"""The server and the aligner, as the work on a batch reaches them."""

import collections
import contextlib
import threading
from collections.abc import Callable

from beam_whisper._aligner.findings import Findings, Query
from beam_whisper._aligner.local import LocalAligner, NoAligner
from beam_whisper._server.protocol import Reply, Request
from beam_whisper._transcriber.resources import Resources

_SMALLEST_ALIGNER = LocalAligner("openai/whisper-tiny")


class CalledOff(Exception):
    """The recording or the job has already failed, so the work is of no use."""


class Counts:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self.totals: collections.Counter[str] = collections.Counter()
        self._lock = threading.Lock()

    def add(self, name: str, count: int = 1) -> None:
        with self._lock:
            self.totals[name] += count


class Inference:
    """Every call first asks `is_called_off`, and raises `CalledOff` if so."""

    def __init__(
        self, resources: Resources, counts: Counts, is_called_off: Callable[[], bool]
    ) -> None:
        self.model = resources.model
        self.family = resources.family
        self.count = counts.add
        self._client = resources.client
        self._local = resources.local_aligner
        self._is_called_off = is_called_off

    @property
    def aligner_is_cheap(self) -> bool:
        """True if it runs in the server. In this process it takes CPU-seconds for a window."""
        return self._client.has_aligner

    def ask(self, request: Request) -> Reply:
        self._check()
        self.count("requests")
        reply = self._client.ask(request, self._on_retry)
        self.count("encoder_passes", reply.passes)
        return reply

    def ask_again(self, request: Request) -> Reply:
        self.count("retries")
        return self.ask(request)

    def inspect(
        self, query: Query, reply: Reply | None = None, worth_a_start: bool = True
    ) -> Findings:
        """Raises `NoAligner`. The `reply` that brought the text may hold the answer already.

        A server on a CPU is started only for what is `worth_a_start`.
        """
        self._check()
        self.count("inspections")
        if reply and (found := reply.findings_for(query)):
            return found
        in_server = worth_a_start or self._client.has_gpu
        found = self._client.inspect(query, self._on_retry) if in_server else None
        return found or self._local.inspect(query)

    def inspect_cheaply(self, query: Query, reply: Reply) -> Findings | None:
        """For checks, which need no exact times. In this process, a smaller model makes them."""
        if not self.aligner_is_cheap:
            self._check()
            with contextlib.suppress(NoAligner):
                found = _SMALLEST_ALIGNER.inspect(query)
                self.count("inspections")
                return found
        return self.inspect_if_able(query, reply)

    def inspect_if_able(self, query: Query, reply: Reply | None = None) -> Findings | None:
        with contextlib.suppress(NoAligner):
            return self.inspect(query, reply)
        return None

    def _check(self) -> None:
        if self._is_called_off():
            raise CalledOff

    def _on_retry(self) -> None:
        self._check()
        self.count("retries")

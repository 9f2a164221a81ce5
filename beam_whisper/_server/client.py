"""Gets an answer for a window, through retries and restarts, or says whose fault it is."""

import functools
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from beam_whisper._aligner.findings import Findings, Query
from beam_whisper._core.errors import JobError, RecordingError
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._server import hardware, warm_up
from beam_whisper._server.external import ExternalServer, key_refused
from beam_whisper._server.locks import request_lock
from beam_whisper._server.monitor import Monitor
from beam_whisper._server.protocol import Endpoint, Reply, Request
from beam_whisper._server.routes import Routes
from beam_whisper._server.slots import Slots
from beam_whisper._server.supervisor import OwnServer
from beam_whisper._server.throttle import Throttle
from beam_whisper._server.transport import Refused, Transient

_MAX_ERRORS = 6
_MAX_TIME_OUTS = 3
_FIRST_BACKOFF_SECONDS = 0.25
# A crash takes bystanders with it. After two, a window goes alone; two more prove it guilty.
_CRASHES_BEFORE_ALONE = 2
_MAX_CRASHES = 4
_MAX_GUILTY_IN_A_ROW = 5

_Answer = TypeVar("_Answer")
_Exchange = Callable[[Endpoint, float], _Answer]  # takes the time-out too


class Client:
    """Safe to share between threads. Hold one of `slots` for each window that is under way."""

    def __init__(
        self, server: OwnServer | ExternalServer, folder: Path, timeout: float, slots: int
    ) -> None:
        self.slots = Slots(folder, slots)
        self._server = server
        self._folder = folder
        self._timeout = timeout
        self._monitor = Monitor(server, folder)
        self._throttle = Throttle()
        self._routes = Routes(server)
        self.has_gpu = isinstance(server, OwnServer) and bool(hardware.detect().gpus)
        self._guilty_in_a_row = 0

    @property
    def has_aligner(self) -> bool:
        """True of our own server, until it says otherwise."""
        return self._routes.has_aligner

    @property
    def port(self) -> int | None:
        """The server's, once this process has used it."""
        return urlsplit(self._monitor.endpoint.url).port if self._monitor.endpoint else None

    def begin_batch(self) -> None:
        """If the server failed to start, each batch has a try of its own, and may wait for it."""
        self._server.recover()

    def ask(self, request: Request, on_retry: Callable[[], None] = lambda: None) -> Reply:
        """Raises `RecordingError` if the window is at fault, and `JobError` if the server is.

        `on_retry` is called before each new attempt, and may raise to call it off.
        """
        return self._with_retries(functools.partial(self._routes.ask, request), on_retry)

    def inspect(self, query: Query, on_retry: Callable[[], None] = lambda: None) -> Findings | None:
        """As `ask`, of the server's aligner. None if it has none."""
        if not self.has_aligner:
            return None
        return self._with_retries(functools.partial(self._routes.inspect, query), on_retry)

    def analyse_voices(self, pcm: bytes) -> Pieces | None:
        """As `ask`, of the server's models for speakers. None if it has none."""
        return self._with_retries(functools.partial(self._routes.analyse_voices, pcm), lambda: None)

    def report(self) -> dict[str, Any] | None:
        return self._monitor.report()

    def close(self) -> None:
        self._server.close()

    def _with_retries(self, exchange: _Exchange[_Answer], on_retry: Callable[[], None]) -> _Answer:
        errors = crashes = time_outs = 0
        while True:
            with request_lock(self._folder, alone=crashes >= _CRASHES_BEFORE_ALONE):
                endpoint = self._server.endpoint()
                timeout = self._timeout * 2**time_outs
                try:
                    return self._send_when_admitted(endpoint, exchange, timeout, on_retry)
                except Refused as refusal:
                    raise _blame_for(refusal, endpoint) from None
                except Transient as error:
                    problem = error
                if problem.timed_out and self._monitor.silence() >= timeout * 0.9:
                    self._server.give_up_on(endpoint)
                died = self._server.has_died(endpoint)
            if not died:
                errors += 1
                time_outs += problem.timed_out
                if errors >= _MAX_ERRORS or time_outs >= _MAX_TIME_OUTS:
                    message = f"The server kept failing: {problem}"
                    raise RecordingError("server_error", message, errors + crashes)
                backoff = _FIRST_BACKOFF_SECONDS * 2 ** (errors - 1) * random.uniform(1, 1.5)
                time.sleep(max(backoff, problem.retry_after))
                is_last_try = errors == _MAX_ERRORS - 1 or time_outs == _MAX_TIME_OUTS - 1
                if died := is_last_try and self._had_to_wait_for_test_clip(on_retry):
                    errors = time_outs = 0
            crashes += died
            if crashes >= _MAX_CRASHES:
                raise self._blame_for_crashes(errors + crashes)
            on_retry()

    def _send_when_admitted(
        self,
        endpoint: Endpoint,
        exchange: _Exchange[_Answer],
        timeout: float,
        on_retry: Callable[[], None],
    ) -> _Answer:
        """A busy server's refusals are not errors, for as long as it answers someone."""
        began = time.monotonic()
        while True:
            with self._throttle.admitted():
                try:
                    reply = self._send(endpoint, exchange, timeout)
                    self._throttle.speed_up()
                    return reply
                except Transient as error:
                    crowded = error.status == 503 and self._throttle.active > 1
                    if not (error.status == 429 or crowded):
                        raise
                    pause = max(self._throttle.slow_down(), error.retry_after)
                    if self._monitor.silence(began) > self._server.patience:
                        if crowded or self._test_clip_problem() is None:
                            raise
                        waited = f"{self._server.patience:.0f} s"
                        raise JobError(
                            f"The server has been too busy for {waited}: {error}"
                        ) from None
                time.sleep(pause)
            on_retry()

    def _send(self, endpoint: Endpoint, exchange: _Exchange[_Answer], timeout: float) -> _Answer:
        with self._monitor.request(endpoint):
            answer = exchange(endpoint, timeout)
            self._guilty_in_a_row = 0
            return answer

    def _had_to_wait_for_test_clip(self, on_retry: Callable[[], None]) -> bool:
        """While the server cannot do the bundled clip either, the recording is innocent."""
        began = time.monotonic()
        waited = False
        while problem := self._test_clip_problem():
            if self._monitor.silence(began) > self._server.patience:
                self._server.give_up_on(self._server.endpoint())
                raise JobError(f"The server keeps failing, whatever it is sent: {problem}")
            waited = True
            time.sleep(4 * _FIRST_BACKOFF_SECONDS * random.uniform(1, 3))
            on_retry()
        return waited

    def _test_clip_problem(self) -> Exception | None:
        exchange = functools.partial(self._routes.ask, warm_up.request(self._server.model))
        try:
            self._send(self._server.endpoint(), exchange, self._timeout)
        except (Transient, Refused) as problem:
            return problem
        return None

    def _blame_for_crashes(self, attempts: int) -> Exception:
        self._guilty_in_a_row += 1
        if self._guilty_in_a_row >= _MAX_GUILTY_IN_A_ROW:
            return JobError("The server dies on every recording. --verbose shows its log.")
        message = "The server died each time it was sent this recording."
        return RecordingError("server_crash", message, attempts)


def _blame_for(refusal: Refused, endpoint: Endpoint) -> Exception:
    if refusal.status in (401, 403):
        return key_refused(endpoint.url)
    if refusal.status in (404, 405):
        return JobError(f"The server at {endpoint.url} cannot transcribe: {refusal}")
    return RecordingError("server_refused", f"The server refused the audio: {refusal}")

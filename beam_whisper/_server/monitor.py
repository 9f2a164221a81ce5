"""Watches a server while requests are under way: for silence, and for how busy it is."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from beam_whisper._server import locks, wire
from beam_whisper._server.external import ExternalServer
from beam_whisper._server.protocol import Endpoint
from beam_whisper._server.supervisor import OwnServer
from beam_whisper._server.transport import Refused, Transient
from beam_whisper._server.usage import Usage

_SILENCE_SECONDS = 20
_IDLE_SECONDS = 60
_POLL_SECONDS = 1.0


class Monitor:
    """Safe to share between threads. What it learns is shared by the machine's processes."""

    def __init__(self, server: OwnServer | ExternalServer, folder: Path) -> None:
        self._server = server
        self._answered = folder / "answered"
        self._usage_file = folder / "usage.json"
        self._usage_lock = folder / "usage.lock"
        self._lock = threading.Lock()
        self.endpoint: Endpoint | None = None
        self._in_flight = 0
        self._waiting_since = time.monotonic()
        self._watching = False
        self._has_metrics = True

    @contextlib.contextmanager
    def request(self, endpoint: Endpoint) -> Iterator[None]:
        """A request that raises nothing has been answered."""
        with self._lock:
            if self._in_flight == 0 or endpoint != self.endpoint:
                self._waiting_since = time.monotonic()
            self.endpoint = endpoint
            self._in_flight += 1
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, name="vllm-monitor", daemon=True).start()
        try:
            yield
            locks.touch(self._answered)
        finally:
            with self._lock:
                self._in_flight -= 1

    def silence(self, since: float | None = None) -> float:
        """Seconds of waiting in which the server has answered no process of this machine."""
        return min(time.monotonic() - (since or self._waiting_since), locks.age(self._answered))

    def report(self) -> dict[str, Any] | None:
        """How the server started and how busy it has been, once this process has used it."""
        if self.endpoint is None:
            return None
        own = isinstance(self._server, OwnServer)
        return {
            "worker": socket.gethostname() if own else self.endpoint.url,
            "startup_seconds": self.endpoint.startup_seconds,
            **self._usage().summary(),
        }

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not self._in_flight and self.silence() > _IDLE_SECONDS:
                    self._watching = False
                    return
            assert self.endpoint
            if self._in_flight:
                self._server.note_use(self.endpoint)
            if self._in_flight and self.silence() > _SILENCE_SECONDS:
                # No polling now: the work of answering it would make a hung server look busy.
                self._server.check_silence(self.endpoint)
            elif self._has_metrics:
                with contextlib.suppress(Transient, OSError):  # the requests will notice
                    self._poll(self.endpoint)

    def _poll(self, endpoint: Endpoint) -> None:
        """Whichever process first finds the last sample old takes the next."""
        if locks.is_held(self._usage_lock) or not self._usage_lock.parent.exists():
            return
        with locks.file_lock(self._usage_lock):
            if locks.age(self._usage_file) < 0.95 * _POLL_SECONDS:
                return
            usage = self._usage()
            try:
                usage.add(wire.metrics(endpoint))
            except (Refused, ValueError):
                self._has_metrics = False
            draft = self._usage_file.with_suffix(".new")
            draft.write_text(json.dumps(asdict(usage)))
            draft.replace(self._usage_file)

    def _usage(self) -> Usage:
        try:
            return Usage(**json.loads(self._usage_file.read_bytes()))
        except FileNotFoundError:
            return Usage()

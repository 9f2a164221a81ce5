"""One vLLM process group: starting it, relaying its log, and stopping it."""

import contextlib
import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from beam_whisper._core import models
from beam_whisper._core.errors import JobError
from beam_whisper._core.progress import Progress
from beam_whisper._server import flags, hardware, installation, wire
from beam_whisper._server.environment import environment
from beam_whisper._server.protocol import Endpoint
from beam_whisper._server.server_log import ServerLog

_LOG = logging.getLogger("beam_whisper.vllm")
_START_TIMEOUT_SECONDS = 30 * 60  # a first start may download and compile
_BUSY_SHARE_OF_A_CORE = 0.05


class ServerProcess:
    """`lock` is held for as long as the server lives."""

    def __init__(
        self,
        model: str,
        user_flags: Mapping[str, Any],
        progress: Progress,
        lock: Path | None = None,
    ) -> None:
        installation.require_vllm()
        if unsupported := installation.unsupported_release():
            _LOG.warning("%s", unsupported)
        if problem := models.problem_with(model):
            raise JobError(problem)
        self._progress = progress
        self._started = time.monotonic()
        self._log = ServerLog()
        machine = hardware.detect()
        chosen = flags.server_flags(model, user_flags, machine, _free_port())
        self._key = chosen.setdefault("api-key", secrets.token_urlsafe(32))
        host = "127.0.0.1" if chosen["host"] == "0.0.0.0" else chosen["host"]
        self._url = f"http://{host}:{chosen['port']}"
        # vLLM puts Unix sockets here, and their paths are limited to about 100 bytes.
        short = len(tempfile.gettempdir()) < 40
        self._scratch = tempfile.mkdtemp(prefix="vllm-", dir=None if short else "/tmp")
        chosen["model"] = models.without_float32_copy(chosen["model"], Path(self._scratch, "model"))
        self._lock = str(lock or Path(self._scratch, "alive.lock"))
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).parent / "inside" / "watchdog.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(machine, chosen, self._scratch),
            start_new_session=True,
            text=True,
            errors="replace",
        )
        command = flags.command(chosen, machine)
        _LOG.info("Starting %s", " ".join(command))
        assert self._watchdog.stdin
        with self._watchdog.stdin as orders:
            places = {"scratch": self._scratch, "lock": self._lock}
            json.dump({"command": command, "owner": os.getpid(), **places}, orders)
        self._relay = threading.Thread(target=self._relay_log, name="vllm-log", daemon=True)
        self._relay.start()

    def wait_until_ready(self) -> Endpoint:
        self._progress.report(server="loading vLLM")
        while not wire.is_healthy(Endpoint(self._url, self._key)):
            if not self.is_running():
                raise JobError(self.explain("The vLLM server could not start."))
            if time.monotonic() - self._started > _START_TIMEOUT_SECONDS:
                raise JobError(self.explain("The vLLM server did not start within 30 minutes."))
            time.sleep(0.1)
        total = time.monotonic() - self._started
        phases = self._log.phase_seconds
        phases = phases | {"other": total - sum(phases.values()), "total": total}
        return Endpoint(self._url, self._key, self._lock, phases)

    def is_running(self) -> bool:
        return self._watchdog.poll() is None

    def is_computing(self, seconds: float) -> bool:
        before = self._cpu_seconds()
        time.sleep(seconds)
        return self._cpu_seconds() - before > _BUSY_SHARE_OF_A_CORE * seconds

    def stop(self) -> None:
        if self.is_running():
            self._kill_group()
        self._watchdog.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def explain(self, problem: str) -> str:
        """Stops the server, and says what its log makes of the problem."""
        self.stop()
        self._relay.join(timeout=2)
        return self._log.explain(problem, installation.unsupported_release())

    def _relay_log(self) -> None:
        assert self._watchdog.stdout
        with self._watchdog.stdout as log:
            for raw in log:
                line = raw.rstrip().replace(self._key, "***")
                _LOG.info("%s", line)
                if stage := self._log.add(line):
                    self._progress.report(server=stage)
        if self._watchdog.wait():  # someone may have killed the watchdog alone
            self._kill_group()

    def _cpu_seconds(self) -> float:
        try:
            family = psutil.Process(self._watchdog.pid).children(recursive=True)
            return sum(sum(process.cpu_times()[:2]) for process in family)
        except psutil.Error:
            return 0.0

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]

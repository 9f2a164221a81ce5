"""What it takes to keep an engine fed: CPU time outside it, and growth with the cores.

    python -m benchmarks.feeding [MODEL] [--hours H]

The command is measured beside a replay of a real server's answers. The server is measured on the
same requests, with a model that costs next to nothing.
"""

import argparse
import contextlib
import functools
import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from beam_whisper._server import protocol, standing, state, transport
from beam_whisper._server.protocol import Endpoint
from benchmarks import corpus, free_model, measure, servers, timed_scheduler

_MODES = ("word", "window")
_SAMPLES = Path(__file__).parents[1] / "samples"
# As beside a GPU.
_BATCH = {"max-num-seqs": 256, "max-num-batched-tokens": 24_000, "kv-cache-memory-bytes": 2**28}
_WINDOWS, _AT_ONCE = 1000, 384


class _Replay(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, real: Endpoint) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.real = real
        self.answers: dict[tuple[str, bytes], bytes] = {}  # by route and request


class _Handler(BaseHTTPRequestHandler):
    server: _Replay
    protocol_version = "HTTP/1.1"  # keeps connections, as the real one does
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        # Metrics cost the server by the second, and a slow engine has many seconds for a window.
        if self.path == "/metrics":
            self.send_error(404)
        else:
            self._send(transport.call(self.server.real, "GET", self.path, 60))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key = self.path, body
        if key not in self.server.answers:
            answer = transport.call(self.server.real, "POST", self.path, 3600, data=body)
            self.server.answers[key] = answer
        self._send(self.server.answers[key])

    def _send(self, content: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Stays quiet."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai/whisper-tiny")
    parser.add_argument("--hours", type=float, default=2)
    given = parser.parse_args()
    print(f"{given.model}, {measure.machine()}\n")
    with (
        measure.scratch_folder() as scratch,
        servers.serving(given.model) as server,
        _in_front_of(server.endpoint, given.model) as replay,
    ):
        audio = corpus.repeated(corpus.talk(), given.hours, scratch / "talk")
        hours = audio.seconds / 3600

        def run(name: str, mode: str) -> measure.Outcome:
            flags = ("--input", scratch / "talk", "--model", given.model, "--language", "en")
            return measure.run_pipeline(scratch / name, *flags, "--timestamps", mode)

        run("recorded", "word")
        # What any run costs, however short, would hide what an hour does.
        for name in ("start-recorded", "start"):
            start = measure.run_pipeline(
                scratch / name, "--input", _SAMPLES, "--model", given.model
            )
        print(f"A run on a few seconds of audio: {start.cpu_seconds:.1f} CPU-seconds.")
        print(f"{hours:.1f} h of talk. CPU-seconds beyond that, for an hour of audio:")
        for mode in _MODES:
            further = (run(mode, mode).cpu_seconds - start.cpu_seconds) / hours
            print(f"  the command and its decoders, with {mode} times: {further:.1f}", flush=True)
        print("With word times, and an engine that answers at once:")
        first = 0.0
        for cores in _core_counts():
            with _held_to(cores):
                outcome = run(f"{cores}-cores", "word")
            speed = audio.seconds / (outcome.seconds - outcome.start_seconds)
            first = first or speed
            print(f"  on {cores} of the cores: {speed:.0f}×, {speed / first:.2f} times one core's")
    _measure_server(replay.answers, hours)


def _measure_server(answers: Mapping[tuple[str, bytes], bytes], hours: float) -> None:
    requests = []
    for (route, body), answer in answers.items():
        if route == protocol.ROUTE:
            asked = protocol.decode(protocol.Request, body)
            tokens = len(protocol.decode_reply(asked, answer).tokens) + 1  # as many as were real
            requests.append(protocol.encode(replace(asked, max_tokens=tokens, language="en")))
    with (
        measure.scratch_folder() as scratch,
        servers.serving(
            str(free_model.write(scratch / "model")),
            _BATCH | timed_scheduler.flags(scratch / "time"),
        ) as server,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):

        def send(bodies: list[bytes]) -> int:
            post = functools.partial(transport.call, server.endpoint, "POST", protocol.ROUTE, 600)
            return len(list(pool.map(lambda body: post(data=body), bodies)))

        [watchdog] = server.process.children()
        api = watchdog.children()[0]
        [engine] = (child for child in api.children() if "Engine" in child.name())
        send(requests * -(-_AT_ONCE // len(requests)))  # so that its memory has been touched
        before = np.array([_times(api), _times(engine)])
        scheduled = timed_scheduler.seconds(scratch / "time")
        count = send(requests * -(-_WINDOWS // len(requests)))
        each = (np.array([_times(api), _times(engine)]) - before) / count
        scheduler = (timed_scheduler.seconds(scratch / "time") - scheduled) / count
    (api_thread, api_whole), (engine_thread, _) = each
    print("The server, with a model that costs next to nothing:")
    print(f"  the API process, for an hour: {api_whole * len(requests) / hours:.1f} CPU-seconds")
    print(f"  its main thread, for a window: {1000 * api_thread:.1f} ms")
    print(f"  the engine's scheduler, for a window: {1000 * scheduler:.1f} ms")
    print(f"  its thread, with the arithmetic that a GPU would do: {1000 * engine_thread:.1f} ms")


def _times(process: psutil.Process) -> tuple[float, float]:
    """CPU-seconds of its main thread, and of all its threads."""
    [main] = (thread for thread in process.threads() if thread.id == process.pid)
    return main.user_time + main.system_time, sum(process.cpu_times()[:2])


@contextlib.contextmanager
def _in_front_of(real: Endpoint, model: str) -> Iterator[_Replay]:
    """Runs find the replay where they would find `serve`."""
    with _Replay(real) as replay:
        threading.Thread(target=replay.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{replay.server_port}"
        state.write(standing._folder(model), asdict(replace(real, url=url)))
        try:
            yield replay
        finally:
            replay.shutdown()


def _core_counts() -> list[int]:
    most = len(os.sched_getaffinity(0))
    return sorted({min(2**power, most) for power in range(most.bit_length() + 1)})


@contextlib.contextmanager
def _held_to(cores: int) -> Iterator[None]:
    """This process's threads, and so all that they start."""

    def hold(allowed: list[int]) -> None:
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, allowed)

    everything = sorted(os.sched_getaffinity(0))
    hold(everything[:cores])
    try:
        yield
    finally:
        hold(everything)


if __name__ == "__main__":
    main()

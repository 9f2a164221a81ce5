"""Runs a pipeline on this machine and watches it, since the runner says nothing until its end."""

import contextlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import apache_beam as beam

from beam_whisper._core.errors import JobError
from beam_whisper._core.progress import Progress, is_alive
from pipelines._runners.display import Display

_LOOK_SECONDS = 0.2
_MAX_BYTES = 2**26


def run(pipeline: beam.Pipeline, channel: "Channel", display: Display | None = None) -> None:
    outcome: Future[None] = Future()

    def run_to_end() -> None:
        try:
            pipeline.run().wait_until_finish()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    # The main thread stays free for Ctrl-C and for the workers' reports.
    thread = threading.Thread(target=run_to_end, name="pipeline", daemon=True)
    workers: set[int] = set()
    with contextlib.closing(display or Display()) as display:
        thread.start()
        running = True
        while running:
            thread.join(_LOOK_SECONDS)
            running = thread.is_alive()
            for event in channel.news():
                if "error" in event:
                    raise JobError(event["error"])
                # A worker process that dies would hang the runner, so those at work are watched.
                if "worker" in event:
                    workers.add(event["worker"])
                if event.get("inference_over"):
                    workers.clear()  # from here on the runner may end them itself
                display.note(event)
            if not all(map(is_alive, workers)):
                raise JobError("A worker process died. The same command goes on from here.")
            display.refresh()
    outcome.result()


class Channel:
    def __init__(self, file: Any) -> None:
        self.progress = Progress(file.name, os.getpid())
        self._file = file
        self._partial = b""

    def news(self) -> Iterator[dict[str, Any]]:
        *lines, self._partial = (self._partial + self._file.read()).split(b"\n")
        if self._file.tell() > _MAX_BYTES:  # a stream never ends. At worst a line is not shown
            os.truncate(self._file.name, self._file.seek(0))
        for line in lines:
            with contextlib.suppress(ValueError):  # a full disk cuts lines short
                yield json.loads(line)


@contextlib.contextmanager
def open_channel() -> Iterator[Channel]:
    with tempfile.NamedTemporaryFile("rb", prefix="beam-whisper-progress-") as file:
        yield Channel(file)

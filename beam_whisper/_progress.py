"""A side channel from local workers to the terminal: Beam gives metrics only at the end.

Workers append lines of JSON to a file that the launcher names in the environment. Where it
names none (a library's caller, Dataflow), reports go nowhere.
"""

import contextlib
import functools
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import psutil

from beam_whisper._errors import JobError

FILE_VARIABLE = "BEAM_WHISPER_PROGRESS_FILE"
LAUNCHER_VARIABLE = "BEAM_WHISPER_LAUNCHER_PID"


def report(**event: Any) -> None:
    if path := os.environ.get(FILE_VARIABLE):
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            file.write(json.dumps(event).encode() + b"\n")


@contextlib.contextmanager
def relaying_errors() -> Iterator[None]:
    """The local runner tells of an error only when all other workers end, and not of a death."""
    report(worker=os.getpid())
    if (launcher := int(os.environ.get(LAUNCHER_VARIABLE, 0))) not in (0, os.getpid()):
        _exit_with(launcher)
    try:
        yield
    except JobError as error:
        report(error=str(error))
        raise


@functools.cache
def _exit_with(launcher: int) -> None:
    """A busy worker process would outlive a killed launcher, and keep its server running."""

    def watch() -> None:
        while is_alive(launcher):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, name="launcher-watch", daemon=True).start()


def is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

"""Turns at a local output. A command has it alone. A stream shares it, and only while it writes."""

import contextlib
import fcntl
import functools
import logging
import os
import time
from collections.abc import Callable, Iterator

from beam_whisper._core import storage
from beam_whisper._core.errors import JobError, UsageError

_LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def held(
    path: str, is_shared: bool = False, on_wait: Callable[[], None] = lambda: None
) -> Iterator[bool]:
    """Says whether it had to wait. A bucket has no lock."""
    if storage.is_remote(path):
        yield False
        return
    try:
        os.makedirs(path, exist_ok=True)
        folder = os.open(path, os.O_RDONLY)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"--output {path} is a file, or below one. Give a folder.") from None
    except OSError as error:
        raise JobError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        yield _lock(folder, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX, on_wait)
    finally:
        os.close(folder)


def shared(path: str) -> contextlib.AbstractContextManager[bool]:
    """A stream's turn."""
    return held(path, is_shared=True, on_wait=lambda: _mention_waiting(time.monotonic() // 60))


@functools.lru_cache(maxsize=1)  # once, however many threads wait
def _mention_waiting(minute: float) -> None:
    _LOG.warning("Another command is writing to the output. The stream waits for it to end.")


def _lock(folder: int, kind: int, on_wait: Callable[[], None]) -> bool:
    try:
        fcntl.flock(folder, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(folder, kind)
        return True
    except OSError:
        pass  # some network filesystems have no locks
    return False

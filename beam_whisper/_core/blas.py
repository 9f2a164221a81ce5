"""Holds NumPy's BLAS to one thread, for work that is itself spread over threads and processes.

Its own threads spin while they wait for each other, which on busy cores takes most of the time.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()

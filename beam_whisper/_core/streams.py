"""What a run that never ends needs: objects that outlive a bundle, and patience with errors."""

import atexit
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from beam_whisper._core.errors import JobError

_LOG = logging.getLogger(__name__)
_TRIES = 3
_MAX_PAUSE_SECONDS = 30
_Value = TypeVar("_Value")

_shared: dict[str, Any] = {}
_open = contextlib.ExitStack()
_lock = threading.Lock()


def shared(name: str, make: Callable[[], _Value]) -> _Value:
    """One for all the threads of this process. `close_all` calls its `close`."""
    with _lock:
        if name not in _shared:
            _shared[name] = make()
            _open.callback(_shared[name].close)
        return _shared[name]


@atexit.register
def close_all() -> None:
    """The last that was made goes first, so a source stops before what it feeds."""
    with _lock:
        _open.close()


def patiently(act: Callable[[], _Value], pause: float = 1) -> _Value:
    """Waits for as long as the server or the output is out of order. Other errors get few tries."""
    tries, longest = 0, max(pause, _MAX_PAUSE_SECONDS)
    while True:
        try:
            return act()
        except JobError as error:
            _LOG.warning("%s Trying again in %d s.", error, pause)
        except Exception:
            if (tries := tries + 1) == _TRIES:
                raise
        time.sleep(pause)
        pause = min(2 * pause, longest)


def or_else(act: Callable[[], _Value], fail: Callable[[str, str], _Value]) -> _Value:
    """For one recording, which a runner would try for ever. `fail` takes a reason and a message."""
    try:
        return patiently(act)
    except Exception as error:
        _LOG.info("A recording raised an error.", exc_info=True)
        return fail("unexpected_error", f"{type(error).__name__}: {str(error).rstrip('.')}.")

"""Locks between the threads and processes of one machine, freed when their holder dies."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def file_lock(path: Path, *, shared: bool = False) -> Iterator[None]:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child is being forked


@contextlib.contextmanager
def turn_at_server(folder: Path, *, alone: bool) -> Iterator[None]:
    """Lets requests through together, or one by itself."""
    with contextlib.ExitStack() as held:
        # Whoever waits to be alone holds the queue, or newcomers would keep it out for ever.
        with file_lock(folder / "queue.lock"):
            held.enter_context(file_lock(folder / "requests.lock", shared=not alone))
        yield

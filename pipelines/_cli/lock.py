"""One command at a time writes to a local output."""

from contextlib import AbstractContextManager

from beam_whisper._store import lock
from pipelines._cli.program import say

_WAITING = "Another run is writing to this output. Waiting for it to end."


def turn_at(output: str) -> AbstractContextManager[bool]:
    """Says whether it had to wait. Two runs at once would be safe, but do the work twice."""
    return lock.held(output, on_wait=lambda: say(_WAITING))

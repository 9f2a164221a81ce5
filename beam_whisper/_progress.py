"""A side channel from local workers to the terminal: Beam gives metrics only at the end.

Workers append lines of JSON to a file that the launcher names in the environment. Where it
names none (a library's caller, Dataflow), reports go nowhere.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from beam_whisper._errors import JobError

FILE_VARIABLE = "BEAM_WHISPER_PROGRESS_FILE"


def report(**event: Any) -> None:
    if path := os.environ.get(FILE_VARIABLE):
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            file.write(json.dumps(event).encode() + b"\n")


@contextlib.contextmanager
def relaying_errors() -> Iterator[None]:
    """The local runner tells of an error only when all other workers end, and not of a death."""
    report(worker=os.getpid())
    try:
        yield
    except JobError as error:
        report(error=str(error))
        raise

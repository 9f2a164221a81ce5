"""How many recordings a machine has finished and has under way, over all its worker processes."""

import contextlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from beam_whisper._core.progress import is_alive


class Load:
    """The processes that give one `name` share a folder, in which each leaves its own counts."""

    def __init__(self, name: str) -> None:
        self._folder = Path(tempfile.gettempdir(), f"beam-whisper-{name}")
        self._finished = self._under_way = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def of(self, recordings: int) -> Iterator[None]:
        with self._lock:
            self._under_way += recordings
        finished = 0
        try:
            yield
            finished = recordings
        finally:
            with self._lock:
                self._under_way -= recordings
                self._finished += finished

    def on_this_machine(self) -> tuple[int, int]:
        """Finished, and under way. The other processes' counts are as of their last call."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = self._folder / f"{os.getpid()}.new"
        draft.write_text(json.dumps([self._finished, self._under_way]))
        draft.replace(draft.with_suffix(".json"))
        counts = {int(f.stem): json.loads(f.read_bytes()) for f in self._folder.glob("*.json")}
        return (
            sum(finished for finished, _ in counts.values()),
            sum(under_way for pid, (_, under_way) in counts.items() if is_alive(pid)),
        )

"""Progress: a live bar on a terminal, and a plain line now and then anywhere else."""

import collections
import time
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from beam_whisper._core.units import spoken_duration
from pipelines._cli.program import counted, inert, say

_LINE_SECONDS = 30


class Display:
    def __init__(self) -> None:
        self._sums: collections.Counter[str] = collections.Counter()
        self._stage: str | None = None
        self._stage_began = self._last_line = time.monotonic()
        self._ready: float | None = None
        self._tidying = False
        console = Console(stderr=True)
        self._live = Live(console=console, transient=True, auto_refresh=False)
        self._spinner = Spinner("dots")
        if console.is_interactive:
            self._live.start()

    def note(self, event: dict[str, Any]) -> None:
        for name in ("planned", "planned_seconds", "seconds", "done", "measured"):
            self._sums[name] += event.get(name, 0)
        self._tidying |= "inference_over" in event
        stage = event.get("server")
        if stage == "ready":
            if self._stage:
                say(f"The server is ready after {time.monotonic() - self._stage_began:.0f} s.")
            self._stage, self._ready = None, self._ready or time.monotonic()
        elif stage:
            if not self._stage:
                self._stage_began = time.monotonic()
                say("Starting the vLLM server. This takes a minute or so, more with a download.")
            self._stage = stage

    def refresh(self) -> None:
        if self._live.is_started:
            row = Table.grid(padding=(0, 1))
            total, done = self._audio()
            bar = ProgressBar(total, done, width=16)
            row.add_row(bar if self._is_transcribing() else self._spinner, self._status())
            self._live.update(row, refresh=True)
        elif time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            say(self._status())

    def close(self) -> None:
        self._live.stop()

    def _is_transcribing(self) -> bool:
        return self._ready is not None and not (self._stage or self._tidying)

    def _audio(self) -> tuple[float, float]:
        """Headers can be wrong and channels count twice, so the done may pass the planned."""
        return self._sums["planned_seconds"], min(
            self._sums["seconds"], self._sums["planned_seconds"]
        )

    def _status(self) -> str:
        sums = self._sums
        if self._stage:
            return (
                f"Starting the server: {self._stage} ({time.monotonic() - self._stage_began:.0f} s)"
            )
        if self._tidying:
            return "Writing the tables and the report"
        if self._ready is None:
            measured = (
                f": {counted(sums['measured'], 'recording')} to do" if sums["measured"] else ""
            )
            return f"Looking through the input{measured}"
        total, done = self._audio()
        status = f"{_amount(done, total)} of audio, {sums['done']:,}/{sums['planned']:,} files"
        speed = done / max(time.monotonic() - self._ready, 1)
        if speed > 0:
            status += f", {speed:,.0f}× real time, {spoken_duration((total - done) / speed)} left"
        return status


class Arrivals(Display):
    """A stream has no end to measure against: a line for each recording, and else silence."""

    def __init__(self) -> None:
        super().__init__()
        self.close()

    def note(self, event: dict[str, Any]) -> None:
        super().note(event)
        for name in event.keys() & {"saved", "failed"}:
            say(f"{time.strftime('%H:%M:%S')} {name} {inert(event[name])}")

    def refresh(self) -> None:
        pass


def _amount(done: float, total: float) -> str:
    if total >= 360:
        return f"{done / 3600:,.2f}/{total / 3600:,.2f} h"
    return f"{done:.0f}/{total:.0f} s"

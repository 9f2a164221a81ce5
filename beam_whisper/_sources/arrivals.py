"""Files that arrive one by one: which are recordings, and the queue in which they wait."""

import collections
import functools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from beam_whisper import _sources
from beam_whisper._core import ids, storage
from beam_whisper._core.storage import Entry
from beam_whisper._core.work import Work
from beam_whisper._sources import folders
from beam_whisper._sources.inputs import Inputs
from beam_whisper._sources.place import Found, Ignored, Place
from beam_whisper.transcript import Failure

_MAX_BACKLOG = 1000  # a listing waits while so many are queued


class Arrival(NamedTuple):
    subject: str | Failure | Ignored  # a path that the inputs take, or what to report instead
    renamed_from: str | None = None
    acknowledge: Callable[[], object] = lambda: None  # called once it has been dealt with

    @property
    def paths(self) -> set[str]:
        return {path for path in (self.subject, self.renamed_from) if isinstance(path, str)}


class Watched:
    """Takes the files that a listing of the inputs would, and gives them the same ids."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.selections = [folders.Selection(path, inputs.output) for path in inputs.paths]
        self._place = Place("", inputs.root(), audio_column=inputs.audio_column)

    def takes(self, path: str) -> bool:
        return path in self.inputs.paths or any(
            each.covers(path) and each.takes(path) for each in self.selections
        )

    def found(self, arrival: Arrival) -> Iterator[Found]:
        """The file as it is now, whatever was said of it. Nothing if it is gone."""
        if not isinstance(arrival.subject, str):
            yield arrival.subject
        elif entry := _entry(arrival.subject):
            item = folders.found_at(entry, self._place)
            if isinstance(item, Work) and arrival.renamed_from:
                former_id = ids.recording_id(arrival.renamed_from, self._place.root)
                item = replace(item, former_id=former_id)
            yield from map(as_watched, _sources.read(item) if isinstance(item, Place) else [item])


@functools.lru_cache(maxsize=16)
def watched(inputs: Inputs) -> Watched:
    return Watched(inputs)


def as_watched(item: Found) -> Found:
    return replace(item, is_watched=True) if isinstance(item, Work) else item


class Queue:
    """Several threads go through it together. No two of them have the same file at once."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._changed = threading.Condition()
        self._new: collections.deque[Arrival] = collections.deque()
        self._backlog: collections.deque[Arrival] = collections.deque()
        self._busy: set[str] = set()
        self._error: Exception | None = None

    def put(self, arrival: Arrival, is_backlog: bool = False) -> None:
        """What was there already waits for what is new."""
        with self._changed:
            while is_backlog and len(self._backlog) >= _MAX_BACKLOG and not self.closed.is_set():
                self._changed.wait()
            (self._backlog if is_backlog else self._new).append(arrival)
            self._changed.notify_all()

    def close(self, error: Exception | None = None) -> None:
        """Those that go through it stop, or raise `error`."""
        with self._changed:
            self._error = self._error if self.closed.is_set() else error
            self.closed.set()
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Arrival]:
        """An arrival has been dealt with when the next is asked for."""
        while arrival := self._take():
            yield arrival
            with self._changed:
                self._busy -= arrival.paths
            arrival.acknowledge()
        if self._error:
            raise self._error

    def _take(self) -> Arrival | None:
        with self._changed:
            while not self.closed.is_set():
                for line in (self._new, self._backlog):
                    for place, arrival in enumerate(line):
                        if self._busy.isdisjoint(arrival.paths):
                            del line[place]
                            self._busy |= arrival.paths
                            self._changed.notify_all()
                            return arrival
                self._changed.wait()
        return None


def _entry(path: str) -> Entry | None:
    """With no etag for a file that is there and cannot be had. Reading it will name the cause."""
    unreadable = Entry(path, 0, "")
    try:
        return storage.stat(path) or (unreadable if os.path.islink(path) else None)
    except OSError:
        return unreadable

"""Watches folders, and queues each file once it has been written to its end.

The system's file events say when to look. A listing now and then finds what has none, such as
another machine's writes to a network folder, or a bucket's objects.
"""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil
from watchdog import events
from watchdog.observers import Observer

from beam_whisper._core import storage
from beam_whisper._core.storage import Entry
from beam_whisper._sources import folders
from beam_whisper._sources.arrivals import Arrival, Queue, Watched
from beam_whisper._sources.place import Ignored
from beam_whisper.transcript import Failure

_LOG = logging.getLogger(__name__)
SETTLE_SECONDS = 1.5  # after a file is closed, in which its writer may open it again
QUIET_SECONDS = 30  # after a write, if nothing shows that the file was closed
LISTING_SECONDS = 10  # between listings, at least
# A listing may take this share of the time: of a core beside file events, and else of the clock.
_SHARE_BESIDE_EVENTS, _SHARE_ALONE = 0.002, 0.05
_MAX_FORMER_NAMES = 10_000  # beyond these, a renamed file is known by its content alone
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.EventsLostEvent,
]


class _Change(NamedTuple):
    due: float  # when to look at the file
    is_closed: bool


class Watch(events.FileSystemEventHandler):
    def __init__(self, watched: Watched, queue: Queue) -> None:
        self._watched = watched
        self._queue = queue
        self._changes: dict[str, _Change] = {}
        # By a file's path, that at which it was last taken. None for a file that is new.
        self._former_names: dict[str, str | None] = {}
        self._changed = threading.Condition()
        self._first_due: float | None = None
        self._queued: set[int] = set()  # a hash for each file, as it was when it was queued
        self._list_now = threading.Event()
        self._observer = Observer()
        self._observer.start()
        self._has_events = all(list(map(self._observe, watched.inputs.paths)))
        for work in (self._list_again_and_again, self._settle):
            in_thread(work, queue)

    def close(self) -> None:
        self._observer.stop()
        self._list_now.set()
        with self._changed:
            self._changed.notify()

    def hand_out(self, arrival: Arrival) -> bool:
        """False if its file has changed since it was queued. It will be queued again."""
        if not isinstance(path := arrival.subject, str):
            return True
        with self._changed:
            if path in self._changes:
                return False
            if self._former_names.get(path) == arrival.renamed_from:
                self._former_names.pop(path, None)
            return True

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        if isinstance(event, events.EventsLostEvent):
            self._list_now.set()
            return
        with self._changed:
            if isinstance(event, events.FileMovedEvent):
                self._follow_rename(os.fsdecode(event.src_path), path)
            if self._watched.takes(path):
                if isinstance(event, events.FileCreatedEvent):
                    self._former_names[path] = None
                self._note(path, is_closed=not isinstance(event, events.FileModifiedEvent))

    def _follow_rename(self, old: str, new: str) -> None:
        """Also through names that are not taken, such as a.wav.part."""
        names = self._former_names
        self._changes.pop(old, None)
        former = names.pop(old, old if self._watched.takes(old) else None)
        if former or self._watched.takes(new):
            names[new] = former
        if len(names) > _MAX_FORMER_NAMES:
            del names[next(iter(names))]

    def _observe(self, path: str) -> bool:
        if storage.is_remote(path):
            return False
        folder, is_file = folders.fixed_folder(path), os.path.isfile(path)
        try:
            self._observer.schedule(
                self, folder, recursive=not is_file, event_filter=_EVENTS, follow_symlink=True
            )
        except OSError as error:
            _LOG.warning("%s gives no file events (%s), so it is listed instead.", folder, error)
            return False
        return True

    def _note(self, path: str, is_closed: bool) -> None:
        with self._changed:
            due = time.monotonic() + SETTLE_SECONDS
            self._changes.pop(path, None)  # files are queued in the order of their last changes
            self._changes[path] = _Change(due, is_closed)
            if not self._first_due or due < self._first_due:
                self._changed.notify()

    def _settle(self) -> None:
        while due := self._wait_for_due():
            writing = _open_for_writing()
            for path, change in due.items():
                seconds = _seconds_to_wait(path, change.is_closed, writing)
                with self._changed:
                    if self._changes.get(path) is not change:
                        continue
                    if seconds > 0:
                        self._changes[path] = change._replace(due=time.monotonic() + seconds)
                        continue
                    del self._changes[path]
                    with contextlib.suppress(OSError):
                        self._queued.add(hash(storage.stat(path)))
                self._queue.put(Arrival(path, self._former_names.get(path)))
            time.sleep(0.1)  # so that a crowd of files shares one look at the processes

    def _wait_for_due(self) -> dict[str, _Change]:
        with self._changed:
            while not self._queue.closed.is_set():
                now = time.monotonic()
                if due := {path: each for path, each in self._changes.items() if each.due <= now}:
                    return due
                self._first_due = min((each.due for each in self._changes.values()), default=None)
                self._changed.wait(self._first_due and self._first_due - now)
        return {}

    def _list_again_and_again(self) -> None:
        clock = time.thread_time if self._has_events else time.monotonic
        share = _SHARE_BESIDE_EVENTS if self._has_events else _SHARE_ALONE
        # The first listing waits for the queue, so the clock would overstate it.
        began = time.thread_time()
        self._list_first()
        cost = time.thread_time() - began
        while True:
            self._list_now.wait(max(LISTING_SECONDS, cost / share))
            self._list_now.clear()
            if self._queue.closed.is_set():
                return
            began = clock()
            try:
                self._list_again()
            except OSError as error:
                _LOG.warning("The input cannot be listed just now: %s", error)
            cost = clock() - began

    def _list_first(self) -> None:
        writing, began = _open_for_writing(), time.time()
        for item in listing(self._watched, self._queue):
            if not isinstance(item, Entry):
                self._queue.put(Arrival(item), is_backlog=True)
            elif _may_be_growing(item.path, began, writing):
                if hash(item) not in self._queued and item.path not in self._changes:
                    self._note(item.path, is_closed=True)
            else:
                self._queued.add(hash(item))
                self._queue.put(Arrival(item.path), is_backlog=True)

    def _list_again(self) -> None:
        with self._changed:
            gone = set(self._queued)
        for item in listing(self._watched, self._queue):
            if not isinstance(item, Entry) or item.path in self._changes:
                continue
            gone.discard(hash(item))
            if hash(item) in self._queued:
                continue
            if storage.is_remote(item.path) or not item.etag:  # an object appears whole
                self._queued.add(hash(item))
                self._queue.put(Arrival(item.path))
            else:
                self._note(item.path, is_closed=False)
        self._queued -= gone


def listing(watched: Watched, queue: Queue) -> Iterator[Entry | Ignored | Failure]:
    for path in watched.inputs.paths:
        for item in folders.list_input(path, watched.inputs.output):
            if queue.closed.is_set():
                return
            yield item


def in_thread(work: Callable[[], object], queue: Queue) -> None:
    """An error in it ends the run, which would otherwise wait for nothing."""

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            queue.close(error)

    threading.Thread(target=guarded, name="watch", daemon=True).start()


def _open_for_writing() -> set[str]:
    """As far as this user may see other processes."""
    processes = psutil.process_iter(["open_files"])
    files = (file for process in processes for file in process.info["open_files"] or ())
    return {file.path for file in files if getattr(file, "mode", "r") != "r"}


def _may_be_growing(path: str, now: float, writing: set[str]) -> bool:
    try:
        status = os.stat(path)
    except OSError:  # an object, or nothing to wait for
        return False
    return abs(now - status.st_mtime) < SETTLE_SECONDS or _is_among(path, writing)


def _seconds_to_wait(path: str, is_closed: bool, writing: set[str]) -> float:
    try:
        status = os.stat(path)
    except OSError:
        return 0
    if _is_among(path, writing):
        return QUIET_SECONDS  # its closing will cut that short
    # A write sets both times. If they differ, the file has since been renamed or given its date.
    is_finished = is_closed or status.st_mtime_ns != status.st_ctime_ns
    if is_finished and status.st_size:
        return 0
    return QUIET_SECONDS - abs(time.time() - status.st_ctime)


def _is_among(path: str, real_paths: set[str]) -> bool:
    return path in real_paths or os.path.realpath(path) in real_paths

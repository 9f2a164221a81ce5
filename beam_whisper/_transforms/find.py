"""Lists the inputs and reads the manifests, on the workers."""

import datetime
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from beam_whisper import _sources
from beam_whisper._core import storage
from beam_whisper._core.errors import UsageError
from beam_whisper._core.storage import Entry, NameRange
from beam_whisper._core.work import Work
from beam_whisper._sources import folders
from beam_whisper._sources.inputs import Inputs, Path
from beam_whisper._sources.place import Place
from beam_whisper._transforms.step import Step, each
from beam_whisper.transcript import Failure

_PAGE = 1000  # objects that one listing request returns
_ROWS_A_LISTING = 5000


class Found(NamedTuple):
    recordings: beam.PCollection
    failures: beam.PCollection
    ignored: beam.PCollection


class FindRecordings(Step):
    """Finds recordings as the command does. The arguments are the flags of the same names.

    Gives `recordings`, for `SkipFinished` or `Transcribe`, each with an `Audio` as its `audio`;
    `failures`, such as a manifest's bad rows; and `ignored`, an element for each other file.
    """

    def __init__(
        self,
        input: Path | Iterable[Path] | Inputs = (),
        *,
        manifest: Path | Iterable[Path] = (),
        input_root: Path | None = None,
        date: datetime.date | None = None,
        days: int = 1,
        audio_column: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(input, Inputs):  # the command has checked its own, if it may look
            input = Inputs.of(input, manifest, input_root, date, days, audio_column)
            if not (input.paths or input.manifests):
                raise UsageError("FindRecordings needs an input or a manifest.")
            input.check()
        self._inputs = input

    def expand(self, start: beam.pvalue.PBegin) -> Found:
        found = (
            start
            | beam.Create([self._inputs], reshuffle=False)
            | each(Inputs.places)
            | beam.Reshuffle()
            | each(folders.split)
            | "SpreadListings" >> beam.Reshuffle()
            | each(_list, tags=("remote", "places", *Found._fields))
        )
        inside = (
            found.places
            | "SpreadArchives" >> beam.Reshuffle()
            | each(_list, tags=Found._fields, label="ListArchives")
        )
        looked_up = (
            found.remote
            | each(_by_folder)
            | beam.GroupByKey()
            | each(_neighbours)
            | "SpreadRows" >> beam.Reshuffle()
            | each(_look_up)
        )
        return Found(
            (found.recordings, inside.recordings, looked_up) | beam.Flatten(),
            (found.failures, inside.failures) | "Failures" >> beam.Flatten(),
            (found.ignored, inside.ignored) | "Ignored" >> beam.Flatten(),
        )


def _list(place: Place) -> Iterator[Any]:
    for item in _sources.read(place):
        if isinstance(item, Place):
            yield TaggedOutput("places", item)
        elif not isinstance(item, Work):
            yield TaggedOutput("failures" if isinstance(item, Failure) else "ignored", item)
        elif storage.is_remote(item.audio.path or "") and not item.entry:
            yield TaggedOutput("remote", item)
        else:
            yield TaggedOutput("recordings", item.with_entry())


def _by_folder(work: Work) -> Iterator[tuple[str, Work]]:
    yield storage.parent(work.audio.path or ""), work


def _neighbours(group: tuple[str, Iterable[Work]]) -> Iterator[list[Work]]:
    items = sorted(group[1], key=lambda work: work.audio.path or "")
    return (items[at : at + _ROWS_A_LISTING] for at in range(0, len(items), _ROWS_A_LISTING))


def _look_up(items: list[Work]) -> Iterator[Work]:
    """One listing serves a folder's rows, unless they are few among very many objects."""
    paths = {work.audio.path or "" for work in items}
    known: dict[str | None, Entry | None] = {}
    try:
        prefix = os.path.commonprefix(list(paths))  # noqa: RUF071
        listing = storage.walk(prefix, within=NameRange(min(paths), f"{max(paths)}!"))
        for entry in itertools.islice(listing, _PAGE * (len(paths) // 4)):
            if entry.path in paths:
                known[entry.path] = entry
    except Exception:  # one may be allowed to read objects but not to list them
        known.clear()
    for work in items:
        work = replace(work, entry=known.get(work.audio.path)).with_entry()
        known[work.audio.path] = work.entry
        yield work

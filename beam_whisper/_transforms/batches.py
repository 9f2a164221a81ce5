"""Groups recordings into batches of about equal work, and spreads the batches over workers.

An archive's members are read into their batches last of all, since no shuffle may carry audio.
"""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from beam_whisper._core import storage
from beam_whisper._core.batching import DEFAULT_WAIT_SECONDS, Batching, Measured
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.member import Unpacked
from beam_whisper._core.progress import Progress
from beam_whisper._core.work import Work
from beam_whisper._sources.archives import contents
from beam_whisper._transcriber import elements
from beam_whisper._transforms.step import Step, is_stream
from beam_whisper._transforms.watch import runs_in_place
from beam_whisper.transcript import Failure

_SORTED_TOGETHER = 50_000  # recordings that one worker holds and orders, the longest first
_HELD_BYTES = 2**24  # of a batch, unless one member is larger


class BucketByDuration(Step):
    """Gives lists of `Measured`. Its keyed recordings cross a shuffle, so must hold no audio.

    A part of an archive stays one list, for `unpacked` to read and divide.
    """

    def __init__(self, batching: Batching, progress: Progress) -> None:
        super().__init__()
        self._batching = batching
        self._progress = progress

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        batching, progress = self._batching, self._progress
        measured = pairs | "Measure" >> beam.Map(_measure, batching, progress)
        if runs_in_place(pairs):  # nothing may wait there: the threads overlap their recordings
            return measured | "Alone" >> beam.Map(lambda item: [item])
        if not is_stream(pairs):
            count = beam.pvalue.AsSingleton(pairs | beam.combiners.Count.Globally())
            groups = measured | beam.Map(_with_group, count) | beam.GroupByKey()
            return groups | "Fill" >> beam.FlatMap(_fill, batching, progress) | beam.Reshuffle()
        # The runner spreads the keys. A Reshuffle would drop a window's last batch as late.
        wait = batching.max_wait or DEFAULT_WAIT_SECONDS
        return (
            measured
            | beam.Map(_with_bucket, batching)
            | beam.GroupIntoBatches.WithShardedKey(batching.size_limit, wait)
            | "Fill" >> beam.FlatMap(_fill, batching, progress)
        )


def _measure(element: Any, batching: Batching, progress: Progress) -> Any:
    progress.report(measured=1)
    return batching.measure(element, elements.seconds)


def _with_group(item: Measured, count: int) -> tuple[str, Any]:
    return _part_of(item) or str(random.randrange(math.ceil(count / _SORTED_TOGETHER))), item


def _with_bucket(item: Measured, batching: Batching) -> tuple[int, Any]:
    return batching.bucket(item.length), item


def _fill(
    group: tuple[Any, Iterable[Any]], batching: Batching, progress: Progress
) -> Iterator[Any]:
    items = list(group[1])
    for batch in [items] if all(map(_part_of, items)) else batching.fill(items):
        progress.report(planned_seconds=sum(item.length for item in batch), planned=len(batch))
        yield batch


def _part_of(item: Measured) -> str | None:
    """The members of one part must reach `unpacked` together."""
    recording = item.element[1]
    return recording.member.part_name if isinstance(recording, Work) and recording.member else None


def unpacked(
    given: list[Measured], batching: Batching, progress: Progress
) -> Iterator[list[Measured] | tuple[Any, Failure]]:
    """Other recordings stay the batch that they are. A member's length was a guess until now."""
    if others := [item for item in given if not _part_of(item)]:
        yield others
    held: list[Measured] = []
    for item, content in contents.read(filter(_part_of, given), lambda item: item.element[1]):
        key, work = item.element
        if isinstance(content, RecordingError):
            progress.report(planned_seconds=-item.length)
            yield key, work.failure(content.reason, content.message)
            continue
        if isinstance(key, Work):
            key = replace(key, fingerprint=storage.fingerprint_of(content))
        work = replace(work, audio=Unpacked(**vars(work.audio), content=content))
        measured = batching.measure((key, work), elements.seconds)
        progress.report(planned_seconds=measured.length - item.length)
        if not _fit([*held, measured], batching):
            yield from batching.fill(held)
            held = []
        held.append(measured)
    yield from batching.fill(held)


def _fit(items: list[Measured], batching: Batching) -> bool:
    return (
        len(items) <= batching.size_limit
        and sum(item.weight for item in items) <= (batching.weight_limit or math.inf)
        and sum(len(item.element[1].audio.content) for item in items) <= _HELD_BYTES
    )

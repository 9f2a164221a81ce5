"""`WatchRecordings`: recordings as they arrive.

Beam's runner for one machine has no streams, so there a stream runs *in place*: each worker thread
has one bundle that never ends, and takes a recording through all the fused steps before it asks
for the next. No step may then shuffle or flatten, as that would wait for the bundle's end.
"""

import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.runners.direct.direct_runner import SwitchingDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_whisper._core import streams
from beam_whisper._core.errors import UsageError
from beam_whisper._core.work import Work
from beam_whisper._sources import arrivals, notifications
from beam_whisper._sources.arrivals import Arrival
from beam_whisper._sources.inputs import Inputs, Path
from beam_whisper._sources.watching import Watch
from beam_whisper._transforms.find import FindRecordings, Found
from beam_whisper._transforms.step import Step, each, upstream
from beam_whisper.transcript import Failure


class WatchRecordings(Step):
    """Gives the recordings that are there, and then each new one, without end.

    The arguments are the flags of the same names, and the outputs those of `FindRecordings`.
    With `subscription` it follows a bucket's Pub/Sub notifications. Without, it watches `input`,
    which takes the `FnApiRunner`.
    """

    def __init__(
        self,
        input: Path | Iterable[Path] | Inputs = (),
        *,
        subscription: str | None = None,
        input_root: Path | None = None,
        audio_column: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(input, Inputs):  # the command has checked its own
            input = Inputs.of(input, root=input_root, audio_column=audio_column)
            check(input, subscription)
        self._inputs = input
        self._subscription = subscription

    def expand(self, start: beam.pvalue.PBegin) -> Found:
        if _is_local(start.pipeline):
            return self._in_place(start)
        if not self._subscription:
            raise UsageError("Only the FnApiRunner can watch a folder. Others take a subscription.")
        notified = (
            start
            | beam.io.ReadFromPubSub(subscription=self._subscription, with_attributes=True)
            | each(_read_notification, self._inputs, tags=Found._fields)
        )
        if not self._inputs.paths:
            return Found(*(notified[tag] for tag in Found._fields))
        there = start | FindRecordings(self._inputs)
        there = there._replace(recordings=there.recordings | beam.Map(arrivals.as_watched))
        pairs = there._asdict().items()
        return Found(*((old, notified[tag]) | tag.title() >> beam.Flatten() for tag, old in pairs))

    def _in_place(self, start: beam.pvalue.PBegin) -> Found:
        options = start.pipeline.options.view_as(DirectOptions)
        if options.direct_running_mode == "multi_processing":
            raise UsageError("On one machine, a stream's workers must be threads, not processes.")
        threads = range(options.direct_num_workers or os.cpu_count() or 1)
        found = (
            start
            | beam.Create([(thread, None) for thread in threads], reshuffle=False)
            | "OneForEachThread" >> beam.GroupByKey()
            | beam.ParDo(_Follow(self._inputs, self._subscription)).with_outputs(*Found._fields)
        )
        outputs = Found(*(found[tag] for tag in Found._fields))
        for output in outputs:
            output.is_bounded = False
        return outputs


def check(inputs: Inputs, subscription: str | None) -> None:
    if subscription:
        notifications.check(subscription, inputs)
    elif not inputs.paths:
        raise UsageError("Give the --input to watch.")
    inputs.check_watchable()


def runs_in_place(collection: beam.PCollection) -> bool:
    return _is_local(collection.pipeline) and bool(upstream(collection, WatchRecordings))


def _is_local(pipeline: beam.Pipeline) -> bool:
    return isinstance(pipeline.runner, FnApiRunner | SwitchingDirectRunner)


class _Source:
    """What the threads of a stream in place draw from."""

    def __init__(self, inputs: Inputs, subscription: str | None) -> None:
        self._queue = queue = arrivals.Queue()
        self._feed = (
            notifications.Subscription(subscription, inputs, queue)
            if subscription
            else Watch(arrivals.Watched(inputs), queue)
        )

    def __iter__(self) -> Iterator[Arrival]:
        feed = self._feed
        return filter(feed.hand_out, self._queue) if isinstance(feed, Watch) else iter(self._queue)

    def close(self) -> None:
        self._queue.close()
        self._feed.close()


class _Follow(beam.DoFn):
    def __init__(self, inputs: Inputs, subscription: str | None) -> None:
        self._inputs = inputs
        self._subscription = subscription
        self._name = uuid.uuid4().hex
        self._source: _Source | None = None

    def process(self, _: Any) -> Iterable[Any]:
        self._source = streams.shared(self._name, lambda: _Source(self._inputs, self._subscription))
        for arrival in self._source:
            yield from _found(arrival, self._inputs)

    def teardown(self) -> None:
        """The runner tells of one thread's error only when the others have ended."""
        if self._source:
            self._source.close()


def _read_notification(message: Any, inputs: Inputs) -> Iterator[TaggedOutput]:
    if arrival := notifications.read(message.attributes or {}, message.data or b"", inputs):
        yield from _found(arrival, inputs)


def _found(arrival: Arrival, inputs: Inputs) -> Iterator[TaggedOutput]:
    def fail(reason: str, message: str) -> list[Any]:
        return [Failure(str(arrival.subject), str(arrival.subject), reason, message)]

    def find() -> list[Any]:
        return list(notifications.scope_of(arrival.subject, inputs).found(arrival))

    for item in streams.or_else(find, fail):
        is_failure = isinstance(item, Failure)
        tag = "recordings" if isinstance(item, Work) else "failures" if is_failure else "ignored"
        yield TaggedOutput(tag, item)

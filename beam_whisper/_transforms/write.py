"""`WriteTranscripts`: puts each record as its transcript arrives, and lets the tables catch up."""

import contextlib
import functools
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_whisper._core import record as records
from beam_whisper._core import streams
from beam_whisper._core.batching import Batching
from beam_whisper._core.record import Record
from beam_whisper._core.settings import RunSettings
from beam_whisper._core.storage import NameRange
from beam_whisper._core.work import Work
from beam_whisper._sinks import bigquery
from beam_whisper._sources.inputs import Path
from beam_whisper._stages.stage import ModelCache
from beam_whisper._store import (
    catch_up,
    compact,
    erasures,
    identity,
    lock,
    put,
    settings,
    soundless,
)
from beam_whisper._store.catch_up import Follower, News
from beam_whisper._store.compact import Compacted, Scope
from beam_whisper._store.output import Listed, Output
from beam_whisper._store.plan import Erased, Finished
from beam_whisper._store.revision import Revision
from beam_whisper._store.summary import Totals
from beam_whisper._transforms.resume import SkipFinished
from beam_whisper._transforms.step import Step, each, is_stream, upstream
from beam_whisper._transforms.watch import runs_in_place
from beam_whisper.handler import VLLMWhisperModelHandler
from beam_whisper.transcript import Failure, Transcript

_NO_LIMIT = 2**31 - 1


class WriteTranscripts(Step):
    """Writes an output folder as the command does. The arguments are the flags of the same names.

    Takes a collection, or a tuple of them: transcripts, and any failures and what was skipped or
    ignored. Do not `Flatten` them, or nothing may be saved until all is transcribed.

    A transcript under its key from `SkipFinished` is saved with its audio's fingerprint and its
    settings, so that a later run skips it. One with no key replaces any record of its id.

    The tables and the summary follow at the end, or on an unbounded input within minutes.
    With `handler`, the summary has its server's figures and encoder passes.
    """

    def __init__(
        self,
        output: Path | Output,
        *,
        formats: Iterable[str] | None = None,
        bigquery_table: str | None = None,
        max_line_width: int | None = None,
        max_line_count: int | None = None,
        max_cue_secs: float | None = None,
        handler: VLLMWhisperModelHandler | None = None,
    ) -> None:
        super().__init__()
        self._handler = handler
        self._output = settings.opened(
            output,
            formats,
            bigquery_table and bigquery.full_name(bigquery_table, None),
            max_line_width=max_line_width,
            max_line_count=max_line_count,
            max_cue_secs=max_cue_secs,
        )
        if not isinstance(output, Output):  # the command has checked its own, if it may look
            self._output.check_writable()

    def expand(self, parts: beam.PCollection | Sequence[beam.PCollection]) -> beam.PCollection:
        output = self._output
        parts = [parts] if isinstance(parts, beam.PCollection) else parts
        if any(map(is_stream, parts)):
            return self._as_they_arrive(parts)
        write = _WriteRecords(output, self._handler)
        written = [
            part | f"WriteRecords{n}" >> beam.ParDo(write).with_outputs("totals", main="outcomes")
            for n, part in enumerate(parts)
        ]
        outcomes = [step.outcomes for step in written] | "Outcomes" >> beam.Flatten()
        totals = (
            [step.totals for step in written]
            | "Totals" >> beam.Flatten()
            | "AllWritten" >> beam.CombineGlobally(_summed)
        )
        scopes = totals | each(_scope, output)
        scope = AsSingleton(scopes)
        listed = scopes | each(_share_out, output) | beam.Reshuffle() | each(_list_records, output)
        sizes = AsDict(listed | each(_day_of, output) | beam.combiners.Count.PerElement())
        compacted = (
            (listed, outcomes | each(compact.facts_of, output, scope))
            | beam.Flatten()
            | each(_with_shard, output, scope, sizes)
            | beam.GroupByKey()
            | each(_compact, output, scope)
        )
        failures = AsIter(outcomes | each(_failures))
        return totals | each(_write_summary, output, scope, AsIter(compacted), failures)

    def _as_they_arrive(self, parts: Sequence[beam.PCollection]) -> beam.PCollection:
        planners = filter(None, (upstream(part, SkipFinished) for part in parts))
        run = next((planner._run for planner in planners), None)
        is_in_place = any(map(runs_in_place, parts))
        write = (_WriteInPlace if is_in_place else _WriteArrivals)(self._output, self._handler, run)
        news = [
            part
            | f"WriteRecords{n}" >> beam.ParDo(write)
            | f"InOneWindow{n}" >> beam.WindowInto(GlobalWindows())
            for n, part in enumerate(parts)
        ] | beam.Flatten()
        if is_in_place:
            return news
        # One key, so that one worker at a time catches up.
        return (
            news
            | beam.WithKeys("").with_output_types(tuple[str, News])
            | beam.GroupIntoBatches(_NO_LIMIT, catch_up.BIGQUERY_SECONDS)
            | each(_catch_up, self._output, run)
        )


class _WriteRecords(beam.DoFn):
    """Gives a `Finished` or a `Failure` for each recording, and each bundle's totals."""

    def __init__(self, output: Output, handler: VLLMWhisperModelHandler | None) -> None:
        self._output = output
        self._handler = handler
        self._batching = handler._batching if handler else Batching()
        self._has_remembered = False

    def setup(self) -> None:
        self._models = ModelCache()

    def start_bundle(self) -> None:
        self._totals = Totals()

    def process(self, element: Any) -> Iterator[Any]:
        work, item = _work_and_item(element)
        # Each report is a write to a file, and most elements of a rerun are only counted.
        is_result = isinstance(item, Transcript)
        with self._output.progress.relaying_errors() if is_result else contextlib.nullcontext():
            outcomes = self._save(work, item)
        yield from outcomes

    def finish_bundle(self) -> Iterator[Any]:
        yield TaggedOutput("totals", GlobalWindows.windowed_value(self._totals))

    def _save(self, work: Work | None, item: Any) -> list[Finished | Failure]:
        if isinstance(item, Transcript):
            item = self._put(item, work)
        elif isinstance(item, Work) and item.need:
            item = put.put_metadata(self._output, item)
        elif isinstance(item, Failure):
            item = self._failed(item, work)
        if work:
            self._note(work)
        self._totals.add(item)
        if isinstance(item, Finished | Failure):
            if isinstance(item, Finished) or item.reason != "bad_manifest_row":
                self._totals.days.add(self._output.day_of(compact.stem_of(item)))
            return [item]
        return []

    def _put(self, transcript: Transcript, work: Work | None) -> Finished | Erased | Failure:
        record = self._record(transcript, work)
        if work and work.run and not self._has_remembered:  # now that they have made a record
            settings.remember(self._output, work.run)
            self._has_remembered = True
        outcome = put.put(self._output, record, work)
        if isinstance(outcome, Finished):
            self._totals.add_record(record, self._batching)
        return outcome

    def _record(self, transcript: Transcript, work: Work | None) -> Record:
        if work:
            return put.record_of(work, transcript)
        return put.unplanned_record(transcript, self._output, self._models)

    def _failed(self, failure: Failure, work: Work | None) -> Finished | Erased | Failure:
        erased = erasures.current(self._output)
        failure = replace(failure, metadata=records.as_json(failure.metadata))
        if not work:
            return Erased() if erased.hides(failure) else failure
        if failure.reason == put.OVERTAKEN:
            return Finished(work.stem, work.source)
        if failure.reason == put.ERASED or (erased.has_work(work) and not work.old_hash):
            return Erased()
        soundless.note(self._output, work, failure)
        self._totals.counts["total", "tried_in_vain"] += 1
        return replace(failure, source=work.source)

    def _note(self, work: Work) -> None:
        self._totals.run = work.run
        self._output.progress.report(done=1)
        if self._handler:
            transcriber = self._handler.load_model()
            self._totals.counts["total", "encoder_passes"] += transcriber.take_encoder_passes()
            if server := transcriber.client.report():
                self._totals.add_server(server)


class _WriteArrivals(_WriteRecords):
    """Gives `News` of each element. It goes by the output as it is now, not as the run found it."""

    def __init__(
        self, output: Output, handler: VLLMWhisperModelHandler | None, run: RunSettings | None
    ) -> None:
        super().__init__(output, handler)
        self._at_start = output, run
        self._run = run

    def process(self, element: Any) -> Iterator[Any]:
        work, item = _work_and_item(element)

        def fail(reason: str, message: str) -> News:
            return self._news(None, Failure(item.id, item.source, reason, message))

        if isinstance(item, Transcript | Failure | Work):
            yield streams.or_else(lambda: self._in_turn(work, item), fail)
        else:
            yield self._news(work, item)

    def finish_bundle(self) -> Iterator[Any]:
        return iter(())

    def _in_turn(self, work: Work | None, item: Transcript | Failure | Work) -> News:
        with lock.shared(self._output.path):
            self._output, self._run = settings.followed(*self._at_start)
            if work and work.run:
                is_gone = isinstance(item, Failure) and item.reason == "not_found"
                if (is_gone and work.is_watched) or put.is_outdated(work):
                    return News()
                item = put.called_off(work) or item  # a duplicate may have been under way
                work = replace(work, run=self._run or work.run)
            if self._run and self._run.settings.redact:  # which may have begun since the plan
                item = _without_words(item)
            return self._news(work, item)

    def _news(self, work: Work | None, item: Any) -> News:
        self._totals = Totals()
        outcomes = self._save(work, item)
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                self._output.progress.report(failed=f"{outcome.id}: {outcome.message}")
            elif work and outcome.is_fresh:
                key = identity.audio_key(work.fingerprint, work.span)
                identity.write_pointer(self._output, work.stem, key)  # it may be renamed at once
                self._output.progress.report(saved=work.id)
        return News.of(self._totals, outcomes)

    def _record(self, transcript: Transcript, work: Work | None) -> Record:
        """A redaction may have begun since it was planned."""
        revision = Revision.of(self._run.settings if self._run else None)
        return revision.applied(super()._record(transcript, work), self._models)


class _WriteInPlace(_WriteArrivals):
    """Hands its news to a thread that catches up, since no later step would get it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._name = uuid.uuid4().hex

    def setup(self) -> None:
        super().setup()
        self._follower = streams.shared(self._name, lambda: Follower(*self._at_start))
        self._follower.begin()  # which may take long, and must not hold up Ctrl-C

    def process(self, element: Any) -> Iterator[Any]:
        with self._follower.saving() as news:
            news.add(*super().process(element))
        return iter(())


def _work_and_item(element: Any) -> tuple[Work | None, Any]:
    is_pair = isinstance(element, tuple) and not isinstance(element, Finished)
    key, item = element if is_pair else (None, element)
    return key if isinstance(key, Work) else None, item


def _without_words(item: Transcript | Failure | Work) -> Transcript | Failure | Work:
    if isinstance(item, Work):
        metadata = records.without_words(item.audio.metadata)
        return replace(item, audio=replace(item.audio, metadata=metadata))
    return replace(item, metadata=records.without_words(item.metadata))


def _catch_up(
    batch: tuple[str, Iterable[News]], output: Output, run: RunSettings | None
) -> Iterator[dict[str, Any]]:
    news = News()
    for each_one in batch[1]:
        news.add(each_one)
    if news.is_worth_telling:
        act = functools.partial(catch_up.catch_up, output, run, news)
        yield streams.patiently(act, catch_up.BIGQUERY_SECONDS)


def _summed(totals: Any) -> Any:
    return Totals.of(totals)


def _scope(totals: Totals, output: Output) -> Iterator[Scope]:
    output.progress.report(inference_over=True)
    yield compact.scope(output, totals.days, totals.run)


def _share_out(scope: Scope, output: Output) -> Iterator[tuple[str, NameRange]]:
    return ((day, within) for day in scope.days for within in output.split_records(day))


def _list_records(share: tuple[str, NameRange], output: Output) -> Iterator[Listed]:
    return compact.listed(output, *share, tidy=True)


def _day_of(listed: Listed, output: Output) -> Iterator[str]:
    yield output.day_of(listed.stem)


def _with_shard(
    fact: Listed | Finished, output: Output, scope: Scope, sizes: Mapping[str, int]
) -> Iterator[tuple[str, Listed | Finished]]:
    yield compact.shard_of(fact, output, scope, sizes), fact


def _compact(
    group: tuple[str, Iterable[Listed | Finished]], output: Output, scope: Scope
) -> Iterator[Compacted]:
    yield compact.compact(output, scope, *group)


def _failures(outcome: Finished | Failure) -> list[Failure]:
    return [outcome] if isinstance(outcome, Failure) else []


def _write_summary(
    totals: Totals,
    output: Output,
    scope: Scope,
    compacted: Iterable[Compacted],
    failures: Iterable[Failure],
) -> Iterator[dict[str, Any]]:
    yield catch_up.conclude(output, scope, totals, list(compacted), failures)

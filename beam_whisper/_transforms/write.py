"""`WriteTranscripts`: puts each record as its transcript arrives, and compacts at the end."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsSingleton, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_whisper._core import ids
from beam_whisper._core import record as records
from beam_whisper._core.batching import Batching
from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import RunSettings
from beam_whisper._core.storage import NameRange
from beam_whisper._core.work import Work
from beam_whisper._sinks import bigquery
from beam_whisper._sources.inputs import Path
from beam_whisper._stages.stage import ModelCache
from beam_whisper._store import compact, erase, erasures, put, settings, shards, soundless, summary
from beam_whisper._store.compact import Compacted, Scope
from beam_whisper._store.output import Listed, Output
from beam_whisper._store.plan import Erased, Finished
from beam_whisper._store.summary import Totals
from beam_whisper._transforms.step import Step, each
from beam_whisper.handler import VLLMWhisperModelHandler
from beam_whisper.transcript import Failure, Transcript

_LOG = logging.getLogger(__name__)


class WriteTranscripts(Step):
    """Writes an output folder as the command does. The arguments are the flags of the same names.

    Takes a collection, or a tuple of them: transcripts, and any failures and what was skipped or
    ignored. Do not `Flatten` them, or nothing may be saved until all is transcribed.

    A transcript under its key from `SkipFinished` is saved with its audio's fingerprint and its
    settings, so that a later run skips it. One with no key replaces any record of its id.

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
        if not all(part.is_bounded and part.windowing.is_default() for part in parts):
            raise UsageError("WriteTranscripts needs a bounded input in the global window.")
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
            (listed, outcomes | each(_look_up, output, scope))
            | beam.Flatten()
            | each(_with_shard, output, scope, sizes)
            | beam.GroupByKey()
            | each(_compact, output, scope)
        )
        failures = AsIter(outcomes | each(_failures))
        return totals | each(_write_summary, output, scope, AsIter(compacted), failures)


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
        is_pair = isinstance(element, tuple) and not isinstance(element, Finished)
        key, item = element if is_pair else (None, element)
        work = key if isinstance(key, Work) else None
        if isinstance(item, Transcript):
            with self._output.progress.relaying_errors():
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
                self._totals.days.add(self._output.day_of(_stem(item)))
            yield item

    def finish_bundle(self) -> Iterator[Any]:
        yield TaggedOutput("totals", GlobalWindows.windowed_value(self._totals))

    def _put(self, transcript: Transcript, work: Work | None) -> Finished | Erased | Failure:
        output = self._output
        if not work:
            record = put.unplanned_record(transcript, output, self._models)
        else:
            record = put.record_of(work, transcript)
            if work.run and not self._has_remembered:  # now that they have made a record
                settings.remember(output, work.run)
                self._has_remembered = True
        outcome = put.put(output, record, work)
        if isinstance(outcome, Finished):
            self._totals.add_record(record, self._batching)
        return outcome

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


def _stem(outcome: Finished | Failure | Listed) -> str:
    return ids.file_stem(outcome.id) if isinstance(outcome, Failure) else outcome.stem


def _summed(totals: Any) -> Any:
    return Totals.of(totals)


def _scope(totals: Totals, output: Output) -> Iterator[Scope]:
    output.progress.report(inference_over=True)
    yield compact.scope(output, totals.days, totals.run)


def _share_out(scope: Scope, output: Output) -> Iterator[tuple[str, NameRange]]:
    return ((day, within) for day in scope.days for within in output.split_records(day))


def _list_records(share: tuple[str, NameRange], output: Output) -> Iterator[Listed]:
    day, within = share
    for listed in output.list_records(day, tidy=True, within=within):
        if day in ("", output.day_of(listed.stem)):
            yield listed


def _day_of(listed: Listed, output: Output) -> Iterator[str]:
    yield output.day_of(listed.stem)


def _look_up(outcome: Finished | Failure, output: Output, scope: Scope) -> Iterator[Any]:
    if isinstance(outcome, Finished):
        yield outcome
    if scope.undated_shards and not output.day_of(_stem(outcome)):
        yield output.look_up(_stem(outcome))


def _with_shard(
    fact: Listed | Finished, output: Output, scope: Scope, sizes: Mapping[str, int]
) -> Iterator[tuple[str, Listed | Finished]]:
    day = output.day_of(fact.stem)
    count = (not day and scope.undated_shards) or shards.shard_count(sizes.get(day, 0))
    yield shards.shard_name(output, fact.stem, count), fact


def _compact(
    group: tuple[str, Iterable[Listed | Finished]], output: Output, scope: Scope
) -> Iterator[Compacted]:
    facts = list(group[1])
    listed = [fact for fact in facts if isinstance(fact, Listed)]
    finished = (fact for fact in facts if isinstance(fact, Finished))
    yield compact.compact(output, scope, group[0], listed, finished)


def _failures(outcome: Finished | Failure) -> list[Failure]:
    return [outcome] if isinstance(outcome, Failure) else []


def _write_summary(
    totals: Totals,
    output: Output,
    scope: Scope,
    compacted: Iterable[Compacted],
    failures: Iterable[Failure],
) -> Iterator[dict[str, Any]]:
    ending, total = compact.finish(output, scope, list(compacted)), Totals.of([totals])
    total.not_redacted = ending.not_redacted
    for failure in ending.refused:
        total.add(failure)
    counts = total.group("total")
    if unscored := counts.get("unscored"):
        _LOG.warning("--redo_below passed over records that have no avg_logprob: %d.", unscored)
    have_worked = counts.get("transcribed") or not counts.get("tried_in_vain")
    if total.run and ending.records and have_worked:
        saw_all = not output.own_days_only and counts.get("finished") == ending.records
        settings.remember(output, total.run, saw_all and _overwrites(total.run))
    written = summary.write(output, total, (failures, ending.refused))
    erase.enforce(output, ending.has_erased)
    yield written


def _overwrites(run: RunSettings) -> bool:
    return run.overwrite is not None and run.redo_below is None

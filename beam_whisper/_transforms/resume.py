"""`SkipFinished`: brings each recording together with its record, and plans it.

It joins them by id, then by path, and then by audio: `_store/identity.py` has the rules. A
recording that the index shows to be finished ends in the first step, and costs no request.
A stream has no end to join at, so it looks up what concerns each recording.
"""

import collections
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput
from apache_beam.utils.shared import Shared

from beam_whisper._core import ids, storage, streams
from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import RunSettings
from beam_whisper._core.storage import NameRange
from beam_whisper._core.work import Need, Work
from beam_whisper._sources.inputs import Path
from beam_whisper._sources.place import Ignored
from beam_whisper._store import (
    catch_up,
    erasures,
    identity,
    index,
    lock,
    moves,
    plan,
    settings,
    shards,
    soundless,
)
from beam_whisper._store.identity import Candidate, Move, Stored
from beam_whisper._store.index import Indexed
from beam_whisper._store.output import Listed, Output, Run
from beam_whisper._store.plan import Finished
from beam_whisper._transcriber import worker
from beam_whisper._transforms.step import Step, check_is_one, each, is_stream, upstream
from beam_whisper._transforms.watch import runs_in_place
from beam_whisper.handler import VLLMWhisperModelHandler

PLANNED = beam.typehints.Tuple[Work, beam.typehints.Any]  # the type of what is left to transcribe
_Fact = tuple[str, Listed | Indexed]
_MOVING = threading.Lock()


class _Pending(NamedTuple):
    recordings: beam.PCollection
    skipped: beam.PCollection


class SkipFinished(Step):
    """Holds recordings against the records in `output`, by the command's rules for running again.

    Takes what `FindRecordings` or `WatchRecordings` gives, or other recordings that have paths.
    Gives `recordings`, the (key, recording) pairs left for `Transcribe`, and `skipped`, which says
    what became of the rest. `WriteTranscripts` needs the keys, and `skipped` too.

    Args:
        output: The output folder.
        handler: The one that `Transcribe` gets.
        inference_args: The settings. One that is left out is the output's.
        overwrite: Redoes records whose model or given settings differ. Names of settings, such as
            `["language"]`, redo only those that differ in them.
        redo_below: Redoes only records whose `avg_logprob` is lower.
    """

    def __init__(
        self,
        output: Path | Output,
        handler: VLLMWhisperModelHandler,
        inference_args: Mapping[str, Any] | RunSettings | None = None,
        *,
        overwrite: bool | Collection[str] = False,
        redo_below: float | None = None,
    ) -> None:
        super().__init__()
        self._output = settings.opened(output)
        if isinstance(inference_args, RunSettings):  # the command has resolved its own
            self._run = inference_args
        else:
            given, model = inference_args or {}, handler._server.model
            self._run = settings.resolve(self._output, model, given, overwrite, redo_below)

    def expand(self, recordings: beam.PCollection) -> _Pending:
        check_is_one(recordings, "SkipFinished")
        run, output = self._run, self._output
        found = recordings | each(_as_work)
        if is_stream(found):
            step = _PlanArrival(output, run, is_in_place=runs_in_place(found))
            planned = found | beam.ParDo(step).with_outputs("skipped", main="rest")
            planned.rest.element_type = PLANNED
            return _Pending(planned.rest, planned.skipped)
        asked = recordings.pipeline | beam.Create([run], reshuffle=False)
        by_id = (
            (found, *self._facts(found))
            | beam.Flatten()
            | "ById" >> beam.GroupByKey()
            | each(_look_in_index, run, output, tags=["skipped"])
        )
        by_path = (
            by_id.rest
            | "ByPath" >> beam.GroupByKey()
            | each(_keep_earlier_ids, output, tags=["unread", "moved"])
        )
        read = (
            by_path.unread
            | "ByArchivePart" >> beam.GroupByKey()
            | each(_fingerprint, output, AsIter(by_path.moved))
        )
        by_audio = (
            (by_path.rest, read)
            | "Fingerprinted" >> beam.Flatten()
            | "ByAudio" >> beam.GroupByKey()
            | each(_match_audio, output, tags=["moves"])
        )
        moved = by_audio.moves | "AllMoves" >> beam.GroupByKey() | each(_move_records, output)
        planned = (
            (by_audio.rest, moved)
            | "Matched" >> beam.Flatten()
            | "ByFinalId" >> beam.GroupByKey()  # which waits until the records have been moved
            | each(_plan, run, output, tags=["skipped"])
        )
        planned.rest.element_type = PLANNED
        skipped = (by_id.skipped, planned.skipped, asked) | "Skipped" >> beam.Flatten()
        return _Pending(planned.rest, skipped)

    def _facts(self, found: beam.PCollection) -> list[beam.PCollection]:
        """What listings and the index say of each record that the run may concern, by stem."""
        output = self._output
        if not output.own_days_only:
            days = found.pipeline | "Everything" >> beam.Create([[""]], reshuffle=False)
            shares = days | each(_begin, output) | each(_share_out, output) | beam.Reshuffle()
            return [shares | each(_read_share, output)]
        # A dated run lists its own days, and looks up each id that has no date in it.
        stems = found | each(_possible_stems, output)
        days = (
            stems
            | beam.MapTuple(lambda stem, _: output.day_of(stem))
            | beam.Distinct()
            | beam.combiners.ToList()
            | each(_begin, output)
        )
        count = AsSingleton(days | each(_count_undated_shards, output))
        undated = stems | each(_look_up, output, count, tags=["by_shard"])
        return [
            days | each(_share_out, output) | beam.Reshuffle() | each(_read_share, output),
            undated.rest,
            undated.by_shard | "ByShard" >> beam.GroupByKey() | each(_look_up_in_index, output),
        ]


def check_agrees(recordings: beam.PCollection, model: str, given: Mapping[str, Any]) -> None:
    """A recording from `SkipFinished` brings its settings, which would win without a word."""
    step = upstream(recordings, SkipFinished)
    if step and not step._run.agrees_with(model, given):
        raise UsageError("Give SkipFinished the handler and inference_args of Transcribe.")


class _PlanArrival(beam.DoFn):
    """Takes one recording through the steps that a batch goes through, with look-ups for joins."""

    def __init__(self, output: Output, run: RunSettings, is_in_place: bool) -> None:
        self._output = replace(output, own_days_only=True, has_pointers=True)
        self._run = run
        self._is_in_place = is_in_place
        self._index = Shared() if is_in_place else None
        self._hits: set[int] = set()

    def setup(self) -> None:
        if self._index:  # so that a restart reads no finished recording to know it
            output = self._output
            self._hits = self._index.acquire(
                lambda: index.cache_hits(output, shards.indexed(output))
            )

    def process(self, keyed: tuple[str, Work]) -> Iterable[Any]:
        work = keyed[1]

        def fail(reason: str, message: str) -> list[Any]:
            return [TaggedOutput("skipped", work.failure(reason, message))]

        return streams.or_else(lambda: self._planned(work), fail)

    def _planned(self, work: Work) -> list[Any]:
        if self._is_cache_hit(work):
            return [TaggedOutput("skipped", Finished(work.stem, work.source, is_indexed=True))]
        # The settings are read afresh when the record is saved, which is what a redaction needs.
        output, run = settings.followed(self._output, self._run, may_be_stale=True)
        assert run
        stems = {stem for stem, _ in _possible_stems((work.stem, work), output)}
        # In place each member is read alone anyway, so it costs little to know a renamed archive.
        matched = functools.partial(_matched, work, run, output, self._is_in_place)
        items = matched([(stem, output.look_up(stem)) for stem in stems])
        if stems_in_doubt := {stem for item in items for stem in _in_doubt(item)}:
            # One thread at a time moves records, and only by what it has seen in its turn.
            with _MOVING, lock.shared(output.path):
                stems |= stems_in_doubt
                items = matched(_with_index(stems, output))
                found = [item for item in items if isinstance(item, Move)]
                items = [item for item in items if not isinstance(item, Move)]
                items += moves.apply(found, replace(output, run=Run()))  # a journal of its own
        by_id = [(item.work.stem, item) for item in items if isinstance(item, Candidate)]
        planned, skipped = _in_memory(by_id, _plan, run, output)
        skipped += (item for item in items if not isinstance(item, Candidate))
        return [*planned, *(TaggedOutput("skipped", item) for item in skipped)]

    def _is_cache_hit(self, work: Work) -> bool:
        record = self._hits and storage.stat(self._output.at(f"transcripts/{work.stem}.json"))
        key = plan.cache_key(work, self._run)
        return bool(record and hash((work.stem, record.etag, key)) in self._hits)


def _matched(
    work: Work, run: RunSettings, output: Output, reads_members: bool, facts: list[_Fact]
) -> list[Any]:
    """A `Candidate`, a `Move`, or why it is skipped."""
    by_path, skipped = _in_memory([(work.stem, work), *facts], _look_in_index, run, output)
    by_audio, unread = _in_memory(by_path, _keep_earlier_ids, output)
    by_part = [each for each in unread if isinstance(each, tuple)]
    by_audio += _in_memory(by_part, _fingerprint, output, [reads_members])[0]
    matched, moved = _in_memory(by_audio, _match_audio, output)
    return [*skipped, *(m for _, m in moved), *(identity.renamed(c, output) for _, c in matched)]


def _in_memory(
    pairs: Iterable[tuple[str, Any]], step: Callable[..., Iterable[Any]], *arguments: Any
) -> tuple[list[Any], list[Any]]:
    """As `GroupByKey` and then the step. Gives its main output, and all that it has tagged."""
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    results = [result for group in groups.items() for result in step(group, *arguments)]
    tagged = [result.value for result in results if isinstance(result, TaggedOutput)]
    return [result for result in results if not isinstance(result, TaggedOutput)], tagged


def _in_doubt(item: Any) -> list[str]:
    """Records that may be moved or replaced. Only the index knows where their audio last was."""
    if isinstance(item, Move):
        return [item.record.stem]
    if isinstance(item, Candidate):
        is_other = item.stored.entry.fingerprint not in (None, item.work.fingerprint)
        return [item.stored.stem] if is_other else []
    return []


def _with_index(stems: Collection[str], output: Output) -> list[_Fact]:
    facts: list[_Fact] = [(stem, output.look_up(stem)) for stem in stems]
    for stem in stems:
        for shard in shards.indexed(output, output.day_of(stem)):
            if shard == shards.shard_name(output, stem, shards.count_in(shard)):
                facts += _look_up_in_index((shard, [stem]), output)
    return facts


def _as_work(element: Any) -> Iterator[tuple[str, Work]]:
    if not isinstance(element, Work):
        audio = worker.as_audio(element)
        if audio.path is None:
            raise TypeError("SkipFinished needs recordings with paths, not audio held in memory.")
        path = storage.absolute(audio.path)
        name = ids.recording_id(path, None)
        if audio.offset or audio.duration:
            name = ids.with_span(name, audio.offset, audio.duration)
        metadata = records.as_json(audio.metadata)
        element = Work(replace(audio, path=path, id=audio.id or name, metadata=metadata))
    yield element.stem, element.with_entry()


def _possible_stems(keyed: tuple[str, Work], output: Output) -> Iterator[tuple[str, bool]]:
    """Its own, and those that the input roots of earlier runs gave it, marked as such."""
    stem, work = keyed
    yield stem, False
    if ids.root_depth(work.source, work.id) is None:  # a manifest gave the id
        return
    is_span = work.id.rpartition("/")[2] != work.source.rpartition("/")[2]
    for name in filter(None, (ids.below_depth(work.source, n) for n in output.root_depths)):
        earlier = ids.file_stem(ids.with_span(name, *work.span) if is_span else name)
        if earlier != stem:
            yield earlier, True


def _begin(own_days: list[str], output: Output) -> Iterator[list[str]]:
    """Makes up for a run that was killed, and gives the days whose records are to be seen."""
    catch_up.begin(output)
    marked = shards.pending(output).values() if output.own_days_only else ()
    shards.mark_pending(output, own_days)
    yield sorted({*own_days, *(day for days in marked for day in days if day)})


def _share_out(days: list[str], output: Output) -> Iterator[str | tuple[str, NameRange]]:
    """The shards of the index, and parts of the listing, for several workers to read."""
    for day in days:
        if day or not output.own_days_only:
            yield from shards.indexed(output, day)
            yield from ((day, within) for within in output.split_records(day))


def _read_share(share: str | tuple[str, NameRange], output: Output) -> Iterable[_Fact]:
    if isinstance(share, str):
        return index.read(output, share).entries.items()
    day, within = share
    return ((listed.stem, listed) for listed in output.list_records(day, within=within))


def _count_undated_shards(days: list[str], output: Output) -> Iterator[int]:
    yield ("" in days and shards.undated_shard_count(output)) or 0


def _look_up(possible: tuple[str, bool], output: Output, count: int) -> Iterator[Any]:
    stem, is_earlier = possible
    if not output.day_of(stem):
        yield stem, output.look_up(stem)
        if is_earlier and count:  # only the index knows whose a damaged or deleted record was
            yield TaggedOutput("by_shard", (shards.shard_name(output, stem, count), stem))


def _look_up_in_index(group: tuple[str, Iterable[str]], output: Output) -> Iterator[_Fact]:
    wanted = set(group[1])
    return (fact for fact in index.read(output, group[0]).entries.items() if fact[0] in wanted)


def _look_in_index(
    group: tuple[str, Iterable[Work | Listed | Indexed]], run: RunSettings, output: Output
) -> Iterator[Any]:
    stem, facts = group[0], list(group[1])
    listed = next((fact for fact in facts if isinstance(fact, Listed)), Listed(stem, ""))
    entries = (fact for fact in facts if isinstance(fact, Indexed))
    stored = Stored(*listed, max(entries, key=lambda e: e.etag == listed.etag, default=Indexed()))
    found = [fact for fact in facts if isinstance(fact, Work)]
    # A dated run finds records by their audio too, so later steps must see that this one is taken.
    if len(found) == 1 and not output.own_days_only and plan.is_cache_hit(found[0], stored, run):
        yield TaggedOutput("skipped", plan.finished(found[0], stored, run, output))
        return
    if len(found) == 1 and soundless.is_known(output, found[0]):
        yield TaggedOutput("skipped", Ignored())
        found = []
    stored = identity.described(stored, output)._replace(is_claimed=bool(found))
    yield from ((work.source, Candidate(work, stored)) for work in found)
    # A dated run leaves other days' tables alone, so a deleted record must be redone under its id.
    if stored.etag or (output.own_days_only and stored.entry.etag):
        for source in {stored.entry.first_source, stored.entry.source} - {None, ""}:
            yield source, stored


def _keep_earlier_ids(
    group: tuple[str, Iterable[Candidate | Stored]], output: Output
) -> Iterator[Any]:
    source, facts = group[0], list(group[1])
    stored = [fact for fact in facts if isinstance(fact, Stored)]
    found = list(identity.with_earlier_ids([f for f in facts if isinstance(f, Candidate)], stored))
    known = {candidate.stored.stem for candidate in found if candidate.work.fingerprint}
    for record in stored:
        if record.audio_key and record.entry.home == source:
            yield record.audio_key, record._replace(is_listed=bool(found))
            if record.stem not in known and identity.may_have_moved(record):
                yield TaggedOutput("moved", True)
    files = []
    for candidate in found:
        work = candidate.work
        if work.fingerprint:
            yield _by_audio(candidate)
        elif work.member or output.read_only:
            yield TaggedOutput(
                "unread", (work.member.part_name if work.member else source, candidate)
            )
        else:
            files.append(candidate)
    yield from map(_by_audio, identity.with_fingerprints(files))


def _fingerprint(
    group: tuple[str, Iterable[Candidate]], output: Output, moved: Iterable[bool]
) -> Iterator[tuple[str, Candidate]]:
    """A new archive is read just once, when it is transcribed, unless something hangs on it."""
    erased, any_moved, due = erasures.current(output), any(moved), []
    for candidate in group[1]:
        work, stored, _ = candidate
        is_missing = not (work.entry and work.entry.etag)
        if any_moved or stored.etag or is_missing or erased.has_name(work.stem):
            due.append(candidate)
        else:
            yield _by_audio(candidate)
    yield from map(_by_audio, identity.with_fingerprints(due))


def _by_audio(candidate: Candidate) -> tuple[str, Candidate]:
    work = candidate.work
    return identity.audio_key(
        work.fingerprint, work.span
    ) if work.fingerprint else work.stem, candidate


def _match_audio(group: tuple[str, Iterable[Candidate | Stored]], output: Output) -> Iterator[Any]:
    key, facts, erased = group[0], list(group[1]), erasures.current(output)
    found = [fact for fact in facts if isinstance(fact, Candidate)]
    stored = [fact for fact in facts if isinstance(fact, Stored)]
    is_new = any(each.work.fingerprint and each.stored.audio_key != key for each in found)
    if is_new and output.own_days_only:
        stored += identity.pointed_at(output, key, stored)
    for item in identity.matched(found, stored, erased.is_the_erased_one):
        if isinstance(item, Move):
            yield TaggedOutput("moves", ("", item))
        else:
            yield item.work.stem, item


def _move_records(
    group: tuple[str, Iterable[Move]], output: Output
) -> Iterator[tuple[str, Candidate]]:
    return ((candidate.work.stem, candidate) for candidate in moves.apply(group[1], output))


def _plan(
    group: tuple[str, Iterable[Candidate]], run: RunSettings, output: Output
) -> Iterator[Any]:
    found = list(group[1])
    due = [
        c.stored for c in found if len(found) > 1 or not plan.is_cache_hit(c.work, c.stored, run)
    ]
    contents = {stored.stem: output.read(stored.stem) for stored in due if stored.etag}
    for decision in plan.among(found, contents, run, output, erasures.current(output)):
        if isinstance(decision, Work) and soundless.is_known(output, decision):
            yield TaggedOutput("skipped", Ignored())
        elif isinstance(decision, Work) and decision.need is not Need.METADATA:
            yield replace(decision, earlier=None), decision
        else:
            yield TaggedOutput("skipped", decision)

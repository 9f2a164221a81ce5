"""Brings all that is made from the records up to date: tables, index, text files and BigQuery.

`scope` says which records to list, `compact` does one shard, and `finish` what spans them all.
They work from a fresh listing, and so also cover what a killed or a parallel run has left.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import logging
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

from beam_whisper import _sinks
from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._core.settings import RunSettings, redacting_all
from beam_whisper._core.storage import EVERYTHING, NameRange
from beam_whisper._stages.stage import ModelCache
from beam_whisper._store import bigquery, corrections, erasures, identity, index, settings, shards
from beam_whisper._store.index import Index, Indexed
from beam_whisper._store.output import Listed, Output
from beam_whisper._store.plan import Finished
from beam_whisper._store.revision import SETTINGS, Revision
from beam_whisper.transcript import Failure

_LOG = logging.getLogger(__name__)
_SPOOL_BYTES = 2**24


@dataclass(frozen=True)
class Scope:
    days: tuple[str, ...] = ("",)  # whose records are listed
    undated_shards: int | None = None  # their count, if ids with no date are only looked up
    table_formats: frozenset[str] = frozenset({"jsonl"})
    pending_marks: tuple[str, ...] = ()
    revision: Revision = Revision()  # noqa: RUF009
    tables: bigquery.Tables = bigquery.Tables()  # noqa: RUF009


class Compacted(NamedTuple):
    shard: str
    records: int
    days_left: frozenset[str]  # that the next run has to see again
    root_depths: frozenset[int]
    lost: frozenset[str]  # the stems of records that were deleted
    damaged: frozenset[str]
    is_behind: bool  # BigQuery lacks some of its changes
    has_erased: bool  # a record in it is an erased recording's


class Conclusion(NamedTuple):
    records: int
    refused: list[Failure]  # the rows that BigQuery did not take
    not_redacted: list[str]  # files
    has_erased: bool


def scope(output: Output, own_days: Collection[str], run: RunSettings | None) -> Scope:
    pending = shards.pending(output)
    left = {day for mark, days in pending.items() if mark != output.run.name for day in days}
    revision = _revision(output, run)
    count = shards.undated_shard_count(output) if output.own_days_only and "" in own_days else None
    is_whole = revision.is_due or revision.checks_files or "" in left
    if is_whole or not output.own_days_only or ("" in own_days and not count):
        days, count = {""}, None
    else:
        days = {*own_days, *left} - {""}
    # A table that exists and fell behind would mislead.
    formats = shards.formats_present(output) | (shards.TABLE_FORMATS & set(output.formats))
    tables = bigquery.opened(output, is_required=revision.checks_files)
    return Scope(tuple(days), count, frozenset(formats), tuple(pending), revision, tables)


def listed(
    output: Output, day: str, within: NameRange = EVERYTHING, tidy: bool = False
) -> Iterator[Listed]:
    found = output.list_records(day, tidy=tidy, within=within)
    return (each for each in found if day in ("", output.day_of(each.stem)))


def facts_of(outcome: Finished | Failure, output: Output, scope: Scope) -> list[Listed | Finished]:
    """What its shard needs to know of a recording, besides what the listing shows."""
    stem = stem_of(outcome)
    facts: list[Listed | Finished] = [outcome] if isinstance(outcome, Finished) else []
    is_unlisted = scope.undated_shards and not output.day_of(stem)
    return [*facts, output.look_up(stem)] if is_unlisted else facts


def stem_of(outcome: Finished | Failure) -> str:
    return ids.file_stem(outcome.id) if isinstance(outcome, Failure) else outcome.stem


def shard_of(
    fact: Listed | Finished, output: Output, scope: Scope, sizes: Mapping[str, int]
) -> str:
    """`sizes` are the numbers of records that were listed, by day."""
    day = output.day_of(fact.stem)
    count = (not day and scope.undated_shards) or shards.shard_count(sizes.get(day, 0))
    return shards.shard_name(output, fact.stem, count)


def compact(
    output: Output, scope: Scope, shard: str, *facts: Iterable[Listed | Finished]
) -> Compacted:
    """Safe to repeat from any point: the index, which says what is done, is written last."""
    known = list(itertools.chain(*facts))
    records = [fact for fact in known if isinstance(fact, Listed)]
    finished = [fact for fact in known if isinstance(fact, Finished)]
    return _Shard(output, scope, shard).update(records, finished)


def finish(output: Output, scope: Scope, done: list[Compacted]) -> Conclusion:
    stale = shards.stale(output, scope.days, {each.shard for each in done})
    # A shard goes when its last record does, and when the records are divided anew.
    last_seen = [_last_seen(output, shard) for shard in set(stale.values())]
    now = (index.read(output, each.shard) for each in done if last_seen)
    rows_now = {stem: e.row_hash for each in now for stem, e in each.entries.items()}
    before = [item for each in last_seen for item in each.entries.items()]
    lost = {stem for stem, _ in before if stem not in rows_now}
    gone = {e.row_key(stem) for stem, e in before if rows_now.get(stem) != e.row_hash}
    gone = gone.union(*(each.outdated_rows for each in last_seen))
    behind = {each.shard: each.records for each in done if each.is_behind}
    rows = functools.partial(_rows, output)
    refused = bigquery.follow(output, scope.tables, behind, gone, rows)
    for path in stale:
        storage.delete(path)
    shards.remove_half_written(output)
    damaged = {stem for each in done for stem in each.damaged}
    not_redacted = scope.revision.finish(output, lost.union(*(e.lost for e in done)), damaged)
    if done:
        unseen = () if "" in scope.days else output.root_depths
        settings.remember_layout(output, set(unseen).union(*(e.root_depths for e in done)))
    days_left = {day for each in done for day in each.days_left}
    if scope.tables.are_any and not scope.tables.names and behind:
        days_left |= set(scope.days)
    shards.settle_pending(output, scope.pending_marks, days_left)
    count, has_erased = sum(e.records for e in done), any(e.has_erased for e in done)
    return Conclusion(count, refused, not_redacted, has_erased)


def _revision(output: Output, run: RunSettings | None) -> Revision:
    """The run's, and no less redaction than another run has asked for since this one began."""
    known = settings.recall(output).remembered.settings
    if not run:
        return Revision.of(known).against(output)
    wanted = replace(
        run.settings, redact=redacting_all(run.settings.redact, known and known.redact)
    )
    revision = Revision.of(wanted).against(output)
    if known and known.only(SETTINGS) != wanted.only(SETTINGS):
        if wanted.redact:  # a model that does not load must not be remembered
            revision.redacted(b"A trial.", "txt", ModelCache())
        settings.remember_revision(output, wanted.only(SETTINGS))
    return revision


class _Shard:
    def __init__(self, output: Output, scope: Scope, name: str) -> None:
        self._output = output
        self._scope = scope
        self._name = name
        self._old = index.read(output, name)
        self._entries: dict[str, Indexed] = {}
        self._damaged: set[str] = set()
        self._has_erased = False
        self._models = ModelCache()

    def update(self, listed: list[Listed], finished: list[Finished]) -> Compacted:
        output, scope, old = self._output, self._scope, self._old
        is_partial = scope.undated_shards and listed and not output.day_of(listed[0].stem)
        listed = self._with_the_rest(listed) if is_partial else listed
        before = old if old.entries else _last_seen(output, self._name)
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            self._take_in(listed, {each.stem for each in finished if each.is_fresh}, spool)
            self._note(finished)
            etags = self._table_etags()
            changed = [s for s, e in before.entries.items() if self._row_hash(s) != e.row_hash]
            has_same_rows = not changed and old.entries.keys() == self._entries.keys()
            if stale := [
                kind
                for kind in scope.table_formats
                if not has_same_rows or etags.get(kind, "") != old.table_etags.get(kind)
            ]:
                self._write_tables(stale, spool)
                etags = self._table_etags()
        outdated = {before.entries[stem].row_key(stem) for stem in changed if scope.tables.are_any}
        new = Index(self._entries, etags, old.outdated_rows | outdated)
        if new != old:
            index.write(output, self._name, new)
        days_left = set(map(output.day_of, self._damaged))
        if is_partial and len(listed) > 2 * shards.ROWS_A_SHARD:
            days_left.add("")  # only a listing can divide the records anew
        depths = {ids.root_depth(entry.home, stem) for stem, entry in self._entries.items()}
        lacks_rows = any(e.bigquery != scope.tables.identity for e in self._entries.values())
        return Compacted(
            self._name,
            len(self._entries),
            frozenset(days_left),
            frozenset(depth for depth in depths if depth is not None),
            frozenset(before.entries.keys() - self._entries.keys() - self._damaged),
            frozenset(self._damaged),
            scope.tables.are_any and bool(lacks_rows or new.outdated_rows),
            self._has_erased,
        )

    def _row_hash(self, stem: str) -> str | None:
        return self._entries[stem].row_hash if stem in self._entries else None

    def _with_the_rest(self, looked_up: list[Listed]) -> list[Listed]:
        """Adds the shard's other records as the index has them, which saves a listing."""
        output, count = self._output, shards.count_in(self._name)
        every = tuple(_sinks.TEXTS)
        rest = [Listed(stem, entry.etag, every) for stem, entry in self._old.entries.items()] or [
            listed
            for listed in output.list_records("")
            if shards.shard_name(output, listed.stem, count) == self._name
        ]
        return [item for item in {i.stem: i for i in rest + looked_up}.values() if item.etag]

    def _take_in(self, listed: list[Listed], fresh: Collection[str], spool: IO[bytes]) -> None:
        """Reads the records that changed or lack a file, and leaves their rows in the spool."""
        output, revision, unread = self._output, self._scope.revision, {}
        for item in listed:
            old = self._old.entries.get(item.stem, Indexed())
            is_due = revision.is_due or corrections.due(output, item)
            if old.etag == item.etag and old.fingerprint is not None and not is_due:
                self._entries[item.stem] = old
            else:
                unread[item.stem] = item, old
        for stem, record in _read(output, unread):
            item, old = unread[stem]
            if isinstance(record, DamagedRecord):
                _LOG.warning("transcripts/%s.json is left as it is: %s.", stem, record)
                self._damaged.add(stem)
                if old.row_hash and not revision.checks_files:  # its last good row stays
                    self._entries[stem] = old._replace(cache_key=None)
            elif record:
                spool.write(self._taken_in(item, record, old, is_fresh=stem in fresh))

    def _taken_in(self, item: Listed, record: Record, old: Indexed, is_fresh: bool) -> bytes:
        """Gives its row."""
        output, entry = self._output, old.describing(record)
        self._has_erased |= erasures.current(output).has_record(record)
        meant = corrections.as_meant(entry, record)
        revised = self._scope.revision.applied(meant, self._models)
        if revised is not meant:
            output.write_record(item.stem, revised, {*item.formats, *output.formats})
            record, item = revised, output.look_up(item.stem)
        elif is_fresh:  # a file in a format that is no longer asked for may be a deleted record's
            output.write_texts(item.stem, record, set(item.formats) - set(output.formats))
        else:
            corrections.update_texts(output, item, record, entry)
        line = records.encode(record)
        is_new_row = settings.is_current(output.remembered.layout) and (old.etag or is_fresh)
        self._entries[item.stem] = corrections.noted(entry, record)._replace(
            etag=item.etag,
            row_hash=_hash(line),
            cache_key=old.cache_key if old.etag == item.etag else None,
            bigquery=old.bigquery if old.row_hash == _hash(line) else "" if is_new_row else None,
        )
        return line

    def _note(self, finished: list[Finished]) -> None:
        output, entries = self._output, self._entries
        for each in finished:
            if each.stem in entries and each.stem not in self._damaged:
                entries[each.stem] = entries[each.stem]._replace(
                    cache_key=each.cache_key, source=each.source, audio_etag=each.audio_etag
                )

        def point(stem: str) -> str:
            key = identity.audio_key(entries[stem].fingerprint or "", entries[stem].span)
            identity.write_pointer(output, stem, key)
            return stem

        lacking = [stem for stem, e in entries.items() if not e.has_pointer]
        for stem in storage.each(output.path, point, lacking if output.has_pointers else ()):
            entries[stem] = entries[stem]._replace(has_pointer=True)

    def _table_etags(self) -> dict[str, str]:
        found = {kind: storage.stat(self._table(kind)) for kind in self._scope.table_formats}
        return {kind: entry.etag for kind, entry in found.items() if entry}

    def _table(self, kind: str) -> str:
        return shards.table_path(self._output, kind, self._name)

    def _write_tables(self, formats: Collection[str], spool: IO[bytes]) -> None:
        with contextlib.ExitStack() as stack:
            writers = []
            for kind in formats:
                file = stack.enter_context(storage.replacing(self._table(kind)))
                writer = _sinks.TABLES[kind].writer(file)
                writers.append(stack.enter_context(contextlib.closing(writer)))
            spool.seek(0)
            rows = _rows(self._output, self._name, Index(self._entries), self._entries, spool)
            for _, line in rows:
                for writer in writers:
                    writer.add(line)


def _last_seen(output: Output, shard: str) -> Index:
    """Its index. If that is gone, its table still says which records there were."""
    if (known := index.read(output, shard)).entries:
        return known
    for line in _table_lines(output, shard):
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            row = json.loads(line)
            entry = Indexed(row_hash=_hash(line)).describing(row)
            known.entries[ids.file_stem(row["id"])] = entry
    return known


def _rows(
    output: Output, shard: str, known: Index, stems: Iterable[str], more: Iterable[bytes] = ()
) -> Iterator[tuple[str, bytes]]:
    """Rows come from the table in one read, or from `more`. Only the rest from records."""
    left = {known.entries[stem].row_hash: stem for stem in stems}
    for line in itertools.chain(_table_lines(output, shard) if left else (), more):
        if stem := left.pop(_hash(line), None):
            yield stem, line
    for stem, record in _read(output, left.values()):
        if isinstance(record, dict):
            yield stem, records.encode(record)


def _table_lines(output: Output, shard: str) -> Iterable[bytes]:
    path = shards.table_path(output, "jsonl", shard)
    return storage.lines(path) if storage.stat(path) else ()


def _read(
    output: Output, stems: Iterable[str]
) -> Iterator[tuple[str, Record | DamagedRecord | None]]:
    def read(stem: str) -> tuple[str, Record | DamagedRecord | None]:
        try:
            return stem, output.read_record(stem)
        except DamagedRecord as error:
            return stem, error

    return storage.each(output.path, read, sorted(stems))


def _hash(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=12).hexdigest()

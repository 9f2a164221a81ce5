"""Takes recordings out of an output. `erasures` keeps later runs from bringing them back.

The hashes are written first, and all that is removed is removed by them. So an erase that is cut
off is finished by the next erase or run. A job that is running sees them before it saves a record,
and at its end removes whatever it had written before it saw them.
"""

import collections
import contextlib
import functools
import itertools
import json
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.work import WHOLE, Span, Work
from beam_whisper._sinks.bigquery import RowKey
from beam_whisper._sources.rows import column_key
from beam_whisper._store import (
    bigquery,
    erasures,
    identity,
    index,
    revision,
    rows,
    shards,
    summary,
    unfinished,
)
from beam_whisper._store.erasures import Condition, Erasures
from beam_whisper._store.exports import Exports
from beam_whisper._store.identity import Candidate, Stored
from beam_whisper._store.output import Output, is_partial
from beam_whisper._store.reading import Scan

_LOG = logging.getLogger(__name__)
_Row = Mapping[str, Any]  # a record, a table's row or a failure
_NAMING = ("id", "source", "fingerprint", "metadata", "settings", "reason")


@dataclass
class Chosen:
    """One recording to erase, with all that it is known by."""

    id: str
    has_id: bool = True  # if not, the id is another recording's, whose files stay
    is_stored: bool = False  # if not, an unfinished run has yet to come to it
    sources: set[str] = field(default_factory=set)
    fingerprints: set[str] = field(default_factory=set)
    failed_sources: set[str] = field(default_factory=set)
    span: Span | None = None  # a failure does not say it

    def note(self, row: _Row) -> None:
        if "reason" not in row:
            self.sources |= {row.get("source") or ""} - {""}
            self.fingerprints |= {row.get("fingerprint") or ""} - {""}
        elif row["reason"] != "bad_manifest_row" and row.get("source"):  # that is the manifest
            self.failed_sources.add(row["source"])
        if "settings" in row:
            self.span = records.settings_of(dict(row)).span

    def digests(self) -> Iterator[str]:
        stem, fingerprints = ids.file_stem(self.id), self.fingerprints
        if not fingerprints:  # it has only failed
            fingerprints = set(filter(None, map(_fingerprint_at, self.failed_sources)))
            yield from map(erasures.of_failed, fingerprints or self.failed_sources)
        yield from (erasures.of_record(stem, each) for each in fingerprints)
        if self.span:
            yield from (erasures.of_audio(m, self.span) for m in self.sources | self.fingerprints)
        if self.has_id:
            yield erasures.of_name(stem)
            yield erasures.of_record(stem, "")  # a program may save a record of no file
            if not (fingerprints or any(map(identity.is_in_archive, self.failed_sources))):
                yield erasures.of_unread(stem)

    def in_bigquery(self) -> set[RowKey]:
        return {(self.id, mark, mark) for mark in self.sources | self.fingerprints}


@dataclass
class Choice:
    chosen: list[Chosen]
    conditions: list[Condition]
    unmatched: list[str]  # the ids, or each COLUMN=VALUE, that name nothing
    other_case: dict[str, int]  # how many recordings have a value that differs only in letter case
    copies: list[tuple[str, str]]  # a record that stays, and the chosen one whose audio it has


def choose(
    scan: Scan, names: Collection[str] = (), where: Iterable[tuple[str, str]] = ()
) -> Choice:
    """By id, or by metadata: every column must have one of its values."""
    output, values = scan.output, collections.defaultdict(set)
    for column, value in where:
        values[column].add(value)
    pairs = ([(column, value) for value in sorted(values[column])] for column in sorted(values))
    conditions = list(itertools.product(*pairs)) if values else []
    wanted, folded = set(conditions), set(map(_folded, conditions))
    met: set[Condition] = set()
    near = collections.defaultdict(set)

    def matches(row: _Row) -> bool:
        if not conditions:
            return row["id"] in names
        own = set(erasures.conditions_met(row.get("metadata") or {}, values))
        met.update(own & wanted)
        for each in () if own & wanted else own:
            if _folded(each) in folded:
                near[", ".join(map("=".join, each))].add(row["id"])
        return bool(own & wanted)

    chosen, copies = _found(scan, matches, set(values), names)
    erased = erasures.current(output)
    if erasures.of_old_choice((c, v) for c in values for v in values[c]) in erased:
        met = wanted
    met |= {each for each in conditions if erasures.of_condition(each) in erased}
    unmatched = sorted("=".join(pair) for pair in set().union(*wanted) - set().union(*met))
    unknown = set(names) - {each.id for each in chosen}
    unmatched += sorted(name for name in unknown if not erased.has_name(ids.file_stem(name)))
    other_case = {text: len(found) for text, found in near.items()}
    return Choice(chosen, conditions, unmatched, other_case, copies)


def erase(output: Output, choice: Choice) -> list[str]:
    """Gives the exported files that still hold their words. Raises `JobError`."""
    Exports(output).locate_old()
    in_bigquery = {row for each in choice.chosen for row in each.in_bigquery()}
    bigquery.delete(output, in_bigquery)  # first, so that the folder is unchanged if it fails
    bigquery.remember(output)
    digests = [digest for each in choice.chosen for digest in each.digests()]
    for condition in choice.conditions:
        digests += [erasures.of_condition(condition), erasures.of_columns(condition)]
    erased = erasures.current(output)
    is_new = choice.chosen or not all(digest in erased for digest in digests)
    own = frozenset([erasures.add(output, digests)] if is_new else [])
    if not (shards.pending(output) or unfinished.are_any(output)):
        return _remove(output, own)
    time.sleep(1.5 * erasures.REFRESH_SECONDS)  # after which a running job saves none of them
    in_bigquery |= _choose_late(output)
    left = _remove(output, own)
    bigquery.delete(output, in_bigquery)  # it may have loaded them meanwhile
    return left


def enforce(output: Output, has_erased: bool) -> None:
    """A run's last step. `has_erased` if it has come across an erased recording's record."""
    names = erasures.file_names(output)
    is_cut_off = any(name.endswith(erasures.UNFINISHED) for name in names)
    if has_erased or is_cut_off or names - output.erasures_at_start:
        _choose_late(output)
        for path in _remove(output, names - output.erasures_at_start, in_bigquery=True):
            _LOG.warning("%s was edited, and keeps the words of an erased recording.", path)


def enforce_in(exports: Exports, output: Output) -> list[str]:
    """An export's last step, for the erases since it began. Gives the files that keep words."""
    names = erasures.file_names(output)
    due = erasures.read(output.path, names - output.erasures_at_start)
    erased = erasures.read(output.path, names)
    return exports.erase(lambda s: due.has_name(s) and not _is_anothers(s, output, erased))


def _found(
    scan: Scan, matches: Callable[[_Row], bool], columns: set[str], names: Collection[str] = ()
) -> tuple[list[Chosen], list[tuple[str, str]]]:
    """Wherever the output has a trace of them, and their copies."""
    output, found = scan.output, []
    others: dict[str, tuple[str, Span, bool]] = {}  # and whether its own metadata rules it out
    for record in scan.quickly():
        if matches(record):
            found.append(_naming(record))
        else:
            is_ruled_out = columns <= set(map(column_key, record["metadata"]))
            span = records.settings_of(record).span
            others[record["id"]] = record.get("fingerprint", ""), span, is_ruled_out
    chosen: dict[tuple[str, bool], Chosen] = {}

    def note(row: _Row, has_id: bool = True, is_stored: bool = True) -> None:
        each = chosen.setdefault((row["id"], has_id), Chosen(row["id"], has_id))
        each.note(row)
        each.is_stored |= is_stored

    own_ids = {record["id"] for record in found}
    for row in (row for path in rows.files(output) for row in rows.read(path) if matches(row)):
        is_ruled_out = row["id"] in others and others[row["id"]][2]
        if row.get("reason") in ("id_conflict", "bad_manifest_row"):
            if columns or row["id"] not in own_ids:  # by id, the id's owner is meant
                note(_naming(row), has_id=not columns)
        elif not is_ruled_out or "reason" in row:
            note(_naming(row), has_id=not is_ruled_out)
    for waiting in _still_to_do(output, matches):
        if columns or waiting["id"] not in own_ids:
            note(waiting, has_id=waiting["id"] not in others, is_stored=False)
    stems = {ids.file_stem(name): name for name in names}
    for file in output.own_files() if stems else ():
        if file.stem in stems:
            note({"id": stems[file.stem]})
    # An older row may be all that shows whose a record is.
    linked = [name for name, has_id in chosen if has_id and name in others]
    for own in (*found, *filter(None, map(output.sound_record, map(ids.file_stem, linked)))):
        note(own)
    _note_index(output, {ids.file_stem(e.id): e for e in chosen.values() if e.has_id})
    audio = {fingerprint: e for e in chosen.values() for fingerprint in e.fingerprints}
    copies = [
        (name, audio[fingerprint].id)
        for name, (fingerprint, span, _) in sorted(others.items())
        if fingerprint in audio
        and (name, True) not in chosen
        and identity.shares_audio(span, audio[fingerprint].span or WHOLE)
    ]
    return [chosen[key] for key in sorted(chosen)], copies


def _note_index(output: Output, by_stem: Mapping[str, Chosen]) -> None:
    for shard in shards.indexed(output) if by_stem else ():
        known = index.read(output, shard)
        for stem in known.entries.keys() & by_stem.keys():
            entry, each = known.entries[stem], by_stem[stem]
            each.sources |= set(filter(None, (entry.source, entry.first_source)))
            if entry.fingerprint and not each.fingerprints:
                each.fingerprints, each.span = {entry.fingerprint}, entry.span
        for name, source, _ in known.outdated_rows:
            if ids.file_stem(name) in by_stem:
                by_stem[ids.file_stem(name)].sources.add(source)


def _still_to_do(output: Output, matches: Callable[[_Row], bool]) -> Iterator[_Row]:
    """The matching recordings of runs that were cut off or are under way."""

    def as_row(work: Work) -> _Row:
        span = {"span_offset": work.span[0], "span_duration": work.span[1]}
        known = {"source": work.source, "fingerprint": work.fingerprint, "settings": span}
        return {"id": work.id, "metadata": work.audio.metadata, **known}

    erased = erasures.current(output)
    found = (w.with_entry() for w in unfinished.recordings(output) if matches(as_row(w)))
    for candidate in identity.with_fingerprints(Candidate(work, Stored("")) for work in found):
        if not erased.has_work(candidate.work):
            yield as_row(candidate.work)


def _choose_late(output: Output) -> set[RowKey]:
    """Adds the hashes of erased recordings that a job saved after the erase had looked."""
    erased = erasures.read(output.path, erasures.file_names(output))
    late = []
    for record in Scan(output.path).quickly():
        if erased.has_record(record):
            late.append(Chosen(record["id"]))
            late[-1].note(record)
    if late:
        erasures.add(output, (digest for each in late for digest in each.digests()))
    return {row for each in late for row in each.in_bigquery()}


def _remove(output: Output, recent: frozenset[str], in_bigquery: bool = False) -> list[str]:
    """Removes all that the unfinished erases, and those in the `recent` files, name."""
    names = erasures.file_names(output)
    marks = {name for name in names if name.endswith(erasures.UNFINISHED)}
    erased = erasures.read(output.path, names)
    due = erasures.read(output.path, recent | {m.removesuffix(erasures.UNFINISHED) for m in marks})

    @functools.cache
    def is_erased(stem: str) -> bool:
        return due.has_name(stem) and not _is_anothers(stem, output, erased)

    indexes = shards.indexed(output)
    if in_bigquery:
        entries = (item for shard in indexes for item in index.read(output, shard).entries.items())
        bigquery.delete(output, {e.row_key(stem) for stem, e in entries if is_erased(stem)})
    for path in rows.files(output):
        rows.drop(path, functools.partial(_is_erased_row, is_erased, erased))
    for shard in indexes:
        _drop_from_index(output, shard, is_erased)
    pointers = output.state_names(identity.POINTERS)
    for name, state in zip(
        pointers, storage.each(output.path, output.read_state, pointers), strict=True
    ):
        if is_erased(state.get("stem", "")):
            storage.delete(output.at(f".state/{name}.json"))
    for file in [file for file in output.own_files() if is_erased(file.stem)]:
        storage.delete(output.at(file.name))
    for entry in storage.walk(output.at("")):
        if is_partial(entry.path):  # half written by a killed run, and not named after anything
            storage.delete(entry.path)
    output.remove_empty_folders()
    left = Exports(output).erase(is_erased)
    revision.forget_deleted(output)
    summary.rewrite_report(output)
    for mark in marks:
        storage.delete(output.at(erasures.FOLDER + mark))
    return left


def _is_anothers(stem: str, output: Output, erased: Erasures) -> bool:
    """Whether another recording has an erased one's name by now."""
    record = output.sound_record(stem)
    return record is not None and not erased.has_record(record)


def _is_erased_row(is_erased: Callable[[str], bool], erased: Erasures, row: _Row) -> bool:
    if "reason" in row and erased.has_metadata(row.get("metadata") or {}):
        return True
    return is_erased(ids.file_stem(row["id"]))


def _drop_from_index(output: Output, shard: str, is_erased: Callable[[str], bool]) -> None:
    old = index.read(output, shard)
    kept = {stem: entry for stem, entry in old.entries.items() if not is_erased(stem)}
    outdated = {key for key in old.outdated_rows if not is_erased(ids.file_stem(key[0]))}
    if not (kept or outdated):
        storage.delete(output.at(f"{shards.INDEX}{shard}.json"))
    elif (kept, outdated) != (old.entries, old.outdated_rows):
        index.write(output, shard, index.Index(kept, old.table_etags, outdated))


def _naming(row: _Row) -> _Row:
    return {name: row[name] for name in _NAMING if name in row}


def _folded(condition: Condition) -> str:
    return json.dumps(condition, ensure_ascii=False).casefold()


def _fingerprint_at(source: str) -> str | None:
    with contextlib.suppress(OSError, RecordingError):
        return identity.fingerprint_at(source)
    return None

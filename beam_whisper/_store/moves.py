"""Puts records under the new ids of recordings that were renamed or moved.

Ids may pass along a chain, as when a row is deleted from a shard. So all the changes are first
written to one journal. If the run is killed after that, the next one carries them out.
"""

import base64
import collections
import functools
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.record import Record
from beam_whisper._store import identity, shards
from beam_whisper._store.exports import Exports
from beam_whisper._store.identity import Candidate, Move, Stored
from beam_whisper._store.output import NAME_CLASHES, Output, OwnFile

_LOG = logging.getLogger(__name__)
_JOURNALS = "meta/moves/"
_MAX_JOURNALS = 1000
_Name = tuple[str, str]  # a record's new id and source


class _Change(NamedTuple):
    """A line of the journal."""

    old: str | None
    new: str
    content: str  # in Base64


def apply(found: Iterable[Move], output: Output) -> Iterator[Candidate]:
    """Gives each recording with its record. A read-only output's stay where they are."""
    moves: dict[str, Move] = {}
    ordered = sorted(found, key=lambda move: move.candidate.work.source)
    stems = (move.record.stem for move in ordered)
    read = storage.each(output.path, output.sound_record, stems)
    for move, record in zip(ordered, read, strict=True):
        work, stored = move.candidate.work, move.record
        if record is None:  # it is reported as damaged, or redone, under its old id
            yield Candidate(work.with_id(stored.entry.id or stored.stem), stored)
        elif work.stem in moves or identity.is_another_reading(record, work):
            yield move.candidate
        else:
            moves[work.stem] = move
    while blocked := _blocked(moves):
        yield from (moves.pop(stem).candidate for stem in blocked)
    if moves and not output.read_only:
        _carry_out(moves, output)
    for stem, (candidate, stored) in moves.items():
        entry = stored.entry._replace(cache_key=None, source=candidate.work.source)
        place = stored.stem if output.read_only else stem
        yield Candidate(candidate.work, stored._replace(stem=place, entry=entry))


def finish(output: Output) -> None:
    """Carries out every journal. It is safe to repeat."""
    journals = [] if output.read_only else storage.walk(output.at(_JOURNALS), limit=_MAX_JOURNALS)
    for path in [entry.path for entry in journals if entry.path.endswith(".jsonl")]:
        # Deleting comes first: the new name may be the old one in another letter case.
        for act in (_delete, _write):
            changes = (_Change(*json.loads(line)) for line in storage.lines(path))
            list(storage.each(output.path, functools.partial(act, output), changes))
        storage.delete(path)
        output.remove_empty_folders()


def _blocked(moves: Mapping[str, Move]) -> list[str]:
    """The ids that a recording at another path still has."""
    leaving = {move.record.stem for move in moves.values()}
    return [
        stem
        for stem, ((work, there, _), _) in moves.items()
        if there.etag and stem not in leaving and there.entry.home not in ("", work.source)
    ]


def _carry_out(moves: Mapping[str, Move], output: Output) -> None:
    names = {m.record.stem: (m.candidate.work.id, m.candidate.work.source) for m in moves.values()}
    for stem, move in moves.items():
        if move.candidate.stored.etag and stem not in names:
            names |= _set_aside(move.candidate.stored, output)
    new_stems = {stem: ids.file_stem(name) for stem, (name, _) in names.items()}
    shards.mark_pending(output, set(map(output.day_of, (*names, *new_stems.values()))), "-moves")
    start = os.path.commonprefix(list(names))  # noqa: RUF071
    files = collections.defaultdict(list)
    for file in output.own_files(f"transcripts/{start}", "replaced/"):
        if file.stem in names:
            files[file.stem].append(file)
    changes = storage.each(output.path, lambda s: _changes(files[s], names[s], output), files)
    with storage.replacing(output.at(f"{_JOURNALS}{output.run.name}.jsonl")) as journal:
        journal.writelines(line for lines in changes for line in lines)
        if renamed := Exports(output).renamed(new_stems):
            journal.write(_line(None, *renamed))
    finish(output)
    for stored in (each for m in moves.values() for each in (m.record, m.candidate.stored)):
        if output.has_pointers and stored.audio_key and stored.stem in new_stems:
            identity.write_pointer(output, new_stems[stored.stem], stored.audio_key)


def _set_aside(there: Stored, output: Output) -> dict[str, _Name]:
    """A record whose audio is gone is kept, also when its id has passed to another recording."""
    if record := output.sound_record(there.stem):
        mark = f"~{ids.short_hash(record['fingerprint'])[:8]}"
        return {there.stem: (record["id"] + mark, record["source"] + mark)}
    if content := output.read(there.stem):
        output.keep_copy(there.stem, "json", content)
    return {}


def _changes(files: list[OwnFile], name: _Name, output: Output) -> list[bytes]:
    old: Record = output.sound_record(files[0].stem) or {}
    new = old | {"id": name[0], "source": name[1]}
    lines = []
    for file in files if old else ():
        content = storage.read(output.at(file.name)) or b""
        if file.name == f"transcripts/{file.stem}.json":
            content = records.encode(new)
        elif file.ending == ".rttm" and content == output.render(old, "rttm"):  # it holds the id
            content = output.render(new, "rttm")
        lines.append(_line(file.name, file._replace(stem=ids.file_stem(name[0])).name, content))
    return lines


def _line(old: str | None, new: str, content: bytes) -> bytes:
    return json.dumps([old, new, base64.b64encode(content).decode()]).encode() + b"\n"


def _delete(output: Output, change: _Change) -> None:
    if change.old:
        storage.delete(output.at(change.old))


def _write(output: Output, change: _Change) -> None:
    old, new, content = change
    try:
        output.write(new, base64.b64decode(content))
    except NAME_CLASHES:
        _LOG.warning("%s cannot be written, as a folder has its name. It stays %s.", new, old)
        output.write(old or new, base64.b64decode(content))

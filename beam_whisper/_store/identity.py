"""When two things are the same recording. Resuming, moving, erasing and exports all go by this.

A recording is its audio: the fingerprint of a file's content, and a span of it. Its id and its
path are only names, which may change, or pass to another recording. So its record is

1. the one under its id, if that has its audio;
2. else one with its audio, whose own file no longer holds that audio. The recording has moved.
   Were the audio still there, this would be a copy, and a recording of its own;
3. else the one under its id from the same path, whose audio has changed.
"""

import functools
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._core.storage import Entry
from beam_whisper._core.work import WHOLE, Span, Work
from beam_whisper._sources import archives
from beam_whisper._sources.archives import contents
from beam_whisper._store.index import Indexed
from beam_whisper._store.output import Output

POINTERS = "audio/"  # under .state/


class Stored(NamedTuple):
    """What a listing and the index say of the record under one id."""

    stem: str
    etag: str = ""  # empty if there is no record
    formats: tuple[str, ...] = ()  # of the files beside it
    entry: Indexed = Indexed()
    is_claimed: bool = False  # a recording of this run has this id
    is_listed: bool = False  # this run has found a recording where the record's audio was

    @property
    def cache_key(self) -> str | None:
        return self.entry.cache_key if self.etag == self.entry.etag else None

    @property
    def audio_key(self) -> str | None:
        """None for a deleted record, and for a damaged one that the index knows nothing of."""
        entry = self.entry
        return audio_key(entry.fingerprint, entry.span) if self.etag and entry.fingerprint else None


class Candidate(NamedTuple):
    """A recording, and the record that is taken for its own so far."""

    work: Work
    stored: Stored
    error: RecordingError | None = None  # why its file could not be read


class Move(NamedTuple):
    """A recording whose record is under another id."""

    candidate: Candidate  # with whatever is under the new id
    record: Stored


def audio_key(fingerprint: str, span: Span) -> str:
    """Equal for the same audio."""
    return json.dumps([fingerprint, float(span[0]), span[1] and float(span[1])])


def file_key(work: Work) -> str:
    """Equal while a recording's file is untouched, so that it need not be read to be known."""
    return ids.short_hash(json.dumps([work.entry, *work.span]))


def has_audio_of(record: Record, work: Work) -> bool:
    return (record["fingerprint"], records.settings_of(record).span) == (
        work.fingerprint,
        work.span,
    )


def shares_audio(span: Span, other: Span) -> bool:
    """Of two spans of the same content."""
    return span == other or WHOLE in (span, other)


def described(stored: Stored, output: Output) -> Stored:
    """With its entry true to the record. That of a damaged one stays as it was last seen."""
    is_current = stored.entry.etag == stored.etag and stored.entry.fingerprint is not None
    record = None if is_current or not stored.etag else output.sound_record(stored.stem)
    return stored._replace(entry=stored.entry.describing(record)) if record else stored


def with_earlier_ids(candidates: list[Candidate], of_source: list[Stored]) -> Iterator[Candidate]:
    """Takes one file's recordings and records. An id that another input root gave stays."""
    own = {stored.stem for stored in of_source}
    claimed = {candidate.stored.stem for candidate in candidates}
    spare = sorted((each for each in of_source if each.stem not in claimed), reverse=True)
    by_name = {posixpath.basename(each.entry.id or each.stem): each for each in spare}
    for candidate in candidates:
        work, stored, _ = candidate
        other = by_name.get(posixpath.basename(work.id))
        if other and not (stored.etag and stored.stem in own):
            name = other.entry.id or other.stem
            if all(_is_path_id(each, work.source, work.span) for each in (work.id, name)):
                candidate = Candidate(work.with_id(name), other)
        yield _with_known_fingerprint(candidate)


def with_fingerprints(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Reads their files. An archive's members are cheap to read only together."""
    members = []
    for each in candidates:
        if each.work.member:
            members.append(each)
            continue
        assert each.work.entry
        try:
            fingerprint = storage.fingerprint(each.work.entry)
        except Exception as error:  # each filesystem has errors of its own
            yield each._replace(error=RecordingError.from_read_error(error))
        else:
            yield each._replace(work=replace(each.work, fingerprint=fingerprint))
    for each, content in contents.read(members, lambda each: each.work):
        if isinstance(content, RecordingError):
            yield each._replace(error=content)
        else:
            yield each._replace(
                work=replace(each.work, fingerprint=storage.fingerprint_of(content))
            )


def matched(
    candidates: list[Candidate], stored: list[Stored], is_erased: Callable[[Work], bool]
) -> Iterator[Candidate | Move]:
    """Takes the recordings and the records of one audio."""
    spare = {each.stem: each for each in stored}
    own = spare.keys() & {candidate.stored.stem for candidate in candidates}
    homeless = (each for each in candidates if each.stored.stem not in own)
    waiting = {id(each): each for each in homeless if stored and not is_erased(each.work)}
    yield from (each for each in candidates if id(each) not in waiting)
    sources = {candidate.work.source for candidate in candidates}
    members = (each.work.member for each in candidates if each.work.member)
    column = next((member.audio_column for member in members), None)
    left = [spare[stem] for stem in sorted(spare.keys() - own)] if waiting else []
    # Of several copies, each goes with the record of its own path, or else of its own name.
    by_path: dict[str, list[Stored]] = {}
    for each in left:
        by_path.setdefault(each.entry.home, []).append(each)
    for key, candidate in sorted(waiting.items(), key=lambda item: item[1].work.position):
        if records_here := by_path.get(candidate.work.source):
            yield _taking(waiting.pop(key), records_here.pop(0))
    vacated: dict[str, list[Stored]] = {}
    for path, records_here in by_path.items() if waiting else ():
        for each in records_here:
            if path not in sources and _has_left(each, column):
                vacated.setdefault(posixpath.basename(path), []).append(each)
    for key, candidate in sorted(waiting.items(), key=lambda item: item[1].work.source):
        if same_name := vacated.get(posixpath.basename(candidate.work.source)):
            yield _taking(waiting.pop(key), same_name.pop(0))
    rest = (each for group in vacated.values() for each in group)
    for candidate in sorted(waiting.values(), key=lambda each: each.work.source):
        yield _taking(candidate, found) if (found := next(rest, None)) else candidate


def renamed(candidate: Candidate, output: Output) -> Candidate | Move:
    """A file that was seen to be renamed keeps its record, even if it has grown since that."""
    work = candidate.work
    if work.former_id and not candidate.stored.etag:
        former = described(Stored(*output.look_up(ids.file_stem(work.former_id))), output)
        if former.audio_key and _has_left(former, None):
            return Move(candidate, former)
    return candidate


def is_another_reading(record: Record, work: Work) -> bool:
    """Two manifests may list one file under two ids, for two sound tracks or two languages."""
    made = records.settings_of(record)
    pairs = (
        (made.row_audio_track, work.audio.audio_track),
        (made.row_language, work.audio.language),
    )
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def may_have_moved(stored: Stored) -> bool:
    """A quick look at a record that no recording has claimed. False only for a whole archive."""
    archive = _archive_at(ids.on_disk(stored.entry.home))
    return not (archive and archive.etag == stored.entry.audio_etag)


def fingerprint_at(source: str, audio_column: str | None = None) -> str | None:
    """Of what is at a record's source now. None if nothing is. Raises if it cannot be read."""
    source = ids.on_disk(source)
    if entry := storage.stat(source):
        return storage.fingerprint(entry)
    archive = _archive_at(source)
    position = archive and _positions(archive, audio_column).get(source[len(archive.path) + 1 :])
    if archive is None or position is None:
        return None
    with archives.opened(archive.path, audio_column) as (opened, _):
        return storage.fingerprint_of(opened.content(position))


def is_in_archive(source: str) -> bool:
    """A member's name may be only its row's number, which says nothing of who it is."""
    return any(map(archives.is_archive, source.split("/")[:-1]))


def write_pointer(output: Output, stem: str, key: str) -> None:
    """Dated runs and streams do not list all records. By this they find that of an `audio_key`."""
    output.write_state(POINTERS + ids.short_hash(key), {"stem": stem})


def pointed_at(output: Output, key: str, seen: Sequence[Stored]) -> list[Stored]:
    stem = output.read_state(POINTERS + ids.short_hash(key)).get("stem")
    if stem is None or stem in (each.stem for each in seen):
        return []
    stored = described(Stored(*output.look_up(stem)), output)
    return [stored] if stored.audio_key == key else []


def _with_known_fingerprint(candidate: Candidate) -> Candidate:
    work, stored, _ = candidate
    if stored.entry.fingerprint and (stored.cache_key or "").startswith(file_key(work)):
        return candidate._replace(work=replace(work, fingerprint=stored.entry.fingerprint))
    return candidate


def _taking(candidate: Candidate, stored: Stored) -> Candidate | Move:
    """The id follows the recording. Only one that a manifest gave outranks one from a path."""
    work, entry = candidate.work, stored.entry
    name = entry.id or stored.stem
    was_chosen = not _is_path_id(name, entry.first_source or "", entry.span)
    may_stay = not stored.is_claimed and (was_chosen or entry.home == work.source)
    if may_stay and _is_path_id(work.id, work.source, work.span):
        return Candidate(work.with_id(name), stored)
    return Move(candidate, stored)


def _has_left(stored: Stored, audio_column: str | None) -> bool:
    """Whether the record's audio is gone from where it was. In doubt it is not."""
    entry, home = stored.entry, ids.on_disk(stored.entry.home)
    try:
        if archive := _archive_at(home):
            # A member that the run lists has been read, and has turned out to be another.
            name = home[len(archive.path) + 1 :]
            is_rewritten = archive.etag != entry.audio_etag
            return is_rewritten and (
                stored.is_listed or name not in _positions(archive, audio_column)
            )
        return fingerprint_at(home) != entry.fingerprint
    except (OSError, RecordingError):
        return False


def _archive_at(source: str) -> Entry | None:
    path = archives.holding(source)
    return storage.stat(path) if path else None


@functools.lru_cache(maxsize=4)
def _positions(archive: Entry, audio_column: str | None) -> dict[str, int]:
    with archives.opened(archive.path, audio_column) as (opened, _):
        items = (item for item in opened.named_items() if not isinstance(item, RecordingError))
        return {item.name: item.position for item in items}


def _is_path_id(name: str, source: str, span: Span) -> bool:
    """Whether some input root would give the recording this id."""
    whole = f"/{ids.recording_id(source, None)}"
    return whole.endswith(f"/{name}") or ids.with_span(whole, *span).endswith(f"/{name}")

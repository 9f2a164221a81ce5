"""What one recording needs. It is decided from its record and the run alone: nothing is read here.

A finished record is replaced only if its audio changed or the user asked for that very thing.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from beam_whisper import _sinks
from beam_whisper._core import ids
from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._core.settings import (
    BINDING,
    PER_RECORDING,
    SETTINGS,
    TIMESTAMPS,
    Affects,
    RecordSettings,
    RunSettings,
    Settings,
    affecting,
    redacting_all,
)
from beam_whisper._core.work import Need, Work
from beam_whisper._store import corrections, identity
from beam_whisper._store.erasures import Erasures
from beam_whisper._store.identity import Candidate, Stored
from beam_whisper._store.output import Output
from beam_whisper.transcript import Audio, Failure

_LOG = logging.getLogger(__name__)


class Finished(NamedTuple):
    """A recording whose record stands."""

    stem: str
    source: str
    cache_key: str | None = None
    audio_etag: str | None = None
    need: Need | None = None
    is_fresh: bool = False  # this run wrote it, and the files beside it
    has_copy: bool = False  # what it replaced is kept under replaced/
    is_indexed: bool = False  # the index and the tables have all this already


class Erased:
    """A recording that is left out. It names nothing."""


Decision = Work | Finished | Erased | Failure


def plan(
    candidate: Candidate,
    content: bytes | None,
    run: RunSettings,
    output: Output,
    erasures: Erasures,
) -> Decision:
    """`content` is that of the candidate's record. A `Work` that comes back has a `need`."""
    work, stored, error = candidate
    work = replace(work, audio=replace(work.audio, metadata=_to_store(work.audio.metadata, run)))
    record, damage = _decoded(content, stored.stem, work.id)
    is_at_home = work.source in (stored.entry.source, record and record["source"])
    if error and error.reason == "not_found" and record and is_at_home:
        work, error = replace(work, fingerprint=record["fingerprint"]), None
    if error:
        failure = work.failure(error.reason, error.message)
        return Erased() if erasures.hides(failure) else failure
    is_own = record is not None and identity.has_audio_of(record, work)
    if erasures.has_record(record) if record and is_own else erasures.has_work(work):
        return Erased()
    if damage:
        advice = "Correct it, or delete it to have it transcribed again."
        return work.failure("bad_record", f"transcripts/{stored.stem}.json: {damage}. {advice}")
    old_hash = None if content is None else ids.short_hash(content)
    planned = replace(
        work, run=run, cache_key=cache_key(work, run), old_hash=old_hash, old_formats=stored.formats
    )
    if record is None:
        rows = {f"row_{name}": getattr(work.audio, name) for name in PER_RECORDING}
        settings = replace(run.settings, **rows, **_span(work.audio))
        return _with_settings(planned, Need.NEW if content is None else Need.DAMAGED, settings)
    if record["fingerprint"] != work.fingerprint and not is_at_home:
        return _conflict(work, record["source"])
    metadata = _to_store(record.get("metadata", {}) | work.audio.metadata, run)
    planned = replace(planned, audio=replace(work.audio, metadata=metadata))
    need, settings = _need(record, work.audio, is_own, run)
    # If its new metadata is an erased person's, the record takes it, and is erased with that.
    if need and not erasures.has_metadata(metadata):
        if need.keeps_words:
            earlier = records.to_transcript(corrections.as_meant(stored.entry, record))
            made = records.settings_of(record).in_effect()
            planned = replace(planned, earlier=earlier, earlier_settings=made)
        return _with_settings(planned, need, settings)
    if metadata != record.get("metadata", {}):
        return replace(planned, need=Need.METADATA)
    stands = finished(work, stored, run, output)
    if run.redo_below is not None and record["text"] and record.get("avg_logprob") is None:
        return stands._replace(need=Need.UNSCORED, cache_key=None)
    return stands if stored.stem == work.stem else stands._replace(need=Need.MOVED)


def among(
    candidates: list[Candidate],
    contents: Mapping[str, bytes | None],
    run: RunSettings,
    output: Output,
    erasures: Erasures,
) -> Iterator[Decision]:
    """Plans the recordings that have one id, which only one of them can keep."""

    def rank(candidate: Candidate) -> tuple[object, ...]:
        """The record's own comes first; then a manifest's, which says more."""
        work, entry = candidate.work, candidate.stored.entry
        says_nothing = not (work.audio.metadata or _row(work.audio))
        is_own = work.fingerprint == entry.fingerprint
        return not is_own, work.source != entry.home, work.source, says_nothing, work.position

    winner: Work | None = None
    for candidate in sorted(candidates, key=rank):
        work, stored, error = candidate
        if winner and not error:
            yield from [Erased()] if erasures.has_work(work) else _lose(work, winner)
        elif is_cache_hit(work, stored, run):
            winner = work
            yield finished(work, stored, run, output)
        else:
            content = None if winner else contents.get(stored.stem)
            decision = plan(candidate, content, run, output, erasures)
            has_id = not isinstance(decision, Erased | Failure) or _is_bad_record(decision)
            winner = work if has_id else winner
            yield decision


def cache_key(work: Work, run: RunSettings) -> str | None:
    """Stands for all that `plan` goes by but the record. None for a file that is not there."""
    counted = (*run.forced, *affecting(Affects.TIMES, Affects.STAGES))
    given = {name: value for name, value in run.given.items() if name in counted}
    metadata = _to_store(work.audio.metadata, run)
    facts = [given, run.may_redo, run.redo_below, _row(work.audio), metadata]
    key = f"{identity.file_key(work)}:{ids.short_hash(json.dumps(facts))}"
    return key if work.entry and work.entry.etag else None


def is_cache_hit(work: Work, stored: Stored, run: RunSettings) -> bool:
    """Whether a run has planned the same before, and found that the record stands."""
    return stored.cache_key is not None and stored.cache_key == cache_key(work, run)


def finished(work: Work, stored: Stored, run: RunSettings, output: Output) -> Finished:
    missing = (_sinks.TEXTS.keys() & output.formats) - set(stored.formats)
    need = Need.FORMATS if missing or set(output.remade_formats) & set(output.formats) else None
    etag = work.entry.etag if work.entry else None
    return Finished(work.stem, work.source, cache_key(work, run), etag, need)


def is_stored_as(language: str | None, stored: str | None) -> bool:
    """Release 0.1 stored zh for zh-CN and zh-TW alike."""
    return stored in (language, (language or "").partition("-")[0])


def _to_store(metadata: dict[str, Any], run: RunSettings) -> dict[str, Any]:
    return records.without_words(metadata) if run.settings.redact else metadata


def _decoded(content: bytes | None, stem: str, name: str) -> tuple[Record | None, str | None]:
    """The record, or what a person has mistyped in it. One that is cut short gives neither."""
    try:
        record = None if content is None else records.decode(content)
    except DamagedRecord as error:
        return None, str(error) if error.is_whole else None
    if record and ids.file_stem(record["id"]) != stem:
        return None, f"its id must be {name!r}"
    return record, None


def _is_bad_record(decision: Decision) -> bool:
    return isinstance(decision, Failure) and decision.reason == "bad_record"


def _lose(work: Work, winner: Work) -> Iterator[Failure]:
    """Says nothing of a recording that is only named twice, or of a copy of it."""
    audio, first = work.audio, winner.audio
    is_copy = work.source == winner.source or "" != work.fingerprint == winner.fingerprint
    if work.span != winner.span or not is_copy:
        yield _conflict(work, winner.source)
    elif other := [n for n in PER_RECORDING if getattr(audio, n) not in (None, getattr(first, n))]:
        message = f"It is listed again with another {other[0]}. Give each row an id of its own."
        yield work.failure("id_conflict", message)
    elif first.metadata | audio.metadata != first.metadata:
        _LOG.warning("%s is listed twice. It gets the metadata of its first row.", audio.id)


def _conflict(work: Work, owner: str) -> Failure:
    message = (
        f"Its id is taken by another recording, {owner}. Give an --input_root above both, "
        "another id in the manifest, or another --output."
    )
    return work.failure("id_conflict", message)


def _need(
    record: Record, audio: Audio, is_same_audio: bool, run: RunSettings
) -> tuple[Need | None, RecordSettings]:
    """What the record needs, and the settings that it is then to have."""
    made = records.settings_of(record).recognising(run.settings.prompt, audio.prompt)
    limit, score = run.redo_below, record.get("avg_logprob")
    is_unsure = limit is not None and score is not None and score < limit
    forced = run.forced if is_unsure or (run.may_redo and limit is None) else None
    given = {n: value for n, value in run.given.items() if n not in BINDING or n in (forced or ())}
    wanted = replace(made, **_rows(made, audio, forced), **_span(audio), **given)
    wanted = _no_less_than(wanted, made)

    changed = {name for name in ("model", *SETTINGS) if made.value(name) != wanted.value(name)}
    spoken = made.value("language") or record["language"]
    if forced is None and is_stored_as(wanted.value("language"), spoken):
        changed.discard("language")  # a row that names the detected language asks for nothing new

    def differs(names: tuple[str, ...]) -> bool:
        return not changed.isdisjoint(names)

    if not is_same_audio:
        return Need.AUDIO_CHANGED, _for_redoing(wanted, run, None)
    if is_unsure and (differs(BINDING) or made.redo_below is None):
        return Need.UNSURE, _for_redoing(wanted, run, limit)
    if differs(BINDING):
        need = Need.ROW_CHANGED if forced is None else Need.SETTINGS
        return need, _for_redoing(wanted, run, None)
    wanted = replace(wanted, **made.only(affecting(Affects.NOTHING)))
    if differs(affecting(Affects.TIMES)):
        return Need.TIMES, wanted
    return Need.STAGES if differs(affecting(Affects.STAGES)) else None, wanted


def _rows(made: RecordSettings, audio: Audio, forced: tuple[str, ...] | None) -> dict[str, Any]:
    """A row's value stays when a later run has no manifest.

    `--overwrite` sets it aside, and the same row does not then bring it back.
    """
    rows, overruled = {}, set(made.overruled)
    for name in PER_RECORDING:
        old, new = getattr(made, f"row_{name}"), getattr(audio, name)
        if new is None or (forced is None and f"{name}={new}" in overruled):
            new = None if name in (forced or ()) else old
        if forced is not None and old is not None:
            overruled.add(f"{name}={old}")
        overruled.discard(f"{name}={new}")
        rows[f"row_{name}"] = new
    return rows | {"overruled": tuple(sorted(overruled))}


def _for_redoing(wanted: RecordSettings, run: RunSettings, limit: float | None) -> RecordSettings:
    """The record keeps what the run does not name, and gains what new records get."""
    unset = [n for n in affecting(Affects.STAGES) if getattr(wanted, n) == getattr(Settings, n)]
    gained = run.settings.only((*unset, *affecting(Affects.NOTHING), *run.named))
    redone = _no_less_than(replace(wanted, **gained, redo_below=limit), wanted)
    return _no_less_than(redone, run.settings).without_hashed_prompts()


def _no_less_than(settings: RecordSettings, other: RecordSettings) -> RecordSettings:
    """Times never get coarser, and redaction never shrinks."""
    timestamps = max(settings.timestamps, other.timestamps, key=TIMESTAMPS.index)
    redact = redacting_all(settings.redact, other.redact)
    return replace(settings, timestamps=timestamps, redact=redact)


def _with_settings(work: Work, need: Need, settings: RecordSettings) -> Work | Failure:
    try:
        Settings.checked(vars(settings.in_effect()), settings.model or "")
    except UsageError as error:
        return work.failure("bad_language", str(error))
    return replace(work, need=need, settings=settings)


def _row(audio: Audio) -> dict[str, Any]:
    return {name: value for name in PER_RECORDING if (value := getattr(audio, name))}


def _span(audio: Audio) -> dict[str, Any]:
    return {"span_offset": audio.offset, "span_duration": audio.duration}

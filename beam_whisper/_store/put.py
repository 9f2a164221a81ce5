"""Saves one record. Whatever it replaces that may hold a person's work is kept as a copy."""

import logging
from dataclasses import asdict, replace

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._core.settings import RecordSettings
from beam_whisper._core.work import Need, Work
from beam_whisper._stages.stage import ModelCache
from beam_whisper._store import corrections, erasures
from beam_whisper._store.index import Indexed
from beam_whisper._store.output import NAME_CLASHES, Output
from beam_whisper._store.plan import Erased, Finished
from beam_whisper._store.revision import Revision
from beam_whisper.transcript import Failure, Transcript

_LOG = logging.getLogger(__name__)
# The reasons of failures that stand for work that was called off. They are never reported.
OVERTAKEN, ERASED = "finished_elsewhere", "erased"


def record_of(work: Work, transcript: Transcript) -> Record:
    assert work.settings
    if ids.file_stem(transcript.id) != work.stem:
        raise ValueError(f"A step changed the id of {work.source}, by which runs resume.")
    transcript = replace(transcript, model=work.settings.model or "")
    return records.from_transcript(
        transcript, work.fingerprint, asdict(work.settings.for_storing())
    )


def unplanned_record(transcript: Transcript, output: Output, models: ModelCache) -> Record:
    """Of a transcript that has not come through `plan`. The output's redaction holds for it too."""
    entry = storage.stat(transcript.source) if transcript.source else None
    settings = asdict(RecordSettings(model=transcript.model))
    record = records.from_transcript(
        transcript, storage.fingerprint(entry) if entry else "", settings
    )
    return Revision.of(output.remembered.settings).applied(record, models)


def put(output: Output, record: Record, work: Work | None = None) -> Finished | Erased | Failure:
    stem = ids.file_stem(record["id"])
    is_new = work is not None and work.old_hash is None
    if _is_erased(output, record, has_record=bool(work and not is_new)):
        return Erased()
    formats = work.old_formats if work else output.look_up(stem).formats
    try:
        if is_new:
            has_copy = False
            output.write_record(stem, record, {*output.formats, *formats})
        else:
            keeps_words = bool(work and work.need and work.need.keeps_words)
            record, has_copy = _keeping_edits(output, stem, record, formats, keeps_words)
            output.replace_record(stem, record, {*output.formats, *formats})
    except NAME_CLASHES:
        message = "Its id needs a file and a folder of one name in the output. Change the id."
        return Failure(
            record["id"], record["source"], "id_conflict", message, 1, record["metadata"]
        )
    done = _finished(work) if work else Finished(stem, record["source"])
    return done._replace(is_fresh=True, has_copy=has_copy)


def put_metadata(output: Output, work: Work) -> Finished:
    if record := output.sound_record(work.stem):
        output.write_record(work.stem, record | {"metadata": work.audio.metadata})
    return _finished(work)._replace(need=Need.METADATA)


def called_off(work: Work) -> Failure | None:
    """Asked just before inference, which may be hours after the plan."""
    assert work.run
    output = Output(work.run.output)
    if work.old_hash is None and erasures.current(output, work.run.run_name).has_work(work):
        return work.failure(ERASED, "It was erased from the output.")
    content = output.read(work.stem)
    is_saved = content is not None and ids.short_hash(content) != work.old_hash
    if is_saved and not (work.is_watched and _has_other_content(output, work)):
        return work.failure(OVERTAKEN, "Another run, or another try of this one, has saved it.")
    return None


def is_outdated(work: Work) -> bool:
    """Whether a watched file has other content by now, with which it will arrive again."""
    entry = storage.stat(work.audio.path or "") if work.is_watched and not work.member else None
    return bool(entry and entry != work.entry and storage.fingerprint(entry) != work.fingerprint)


def _has_other_content(output: Output, work: Work) -> bool:
    """Whether its record is of the same file at another time."""
    record = output.sound_record(work.stem) or {}
    return record.get("source") == work.source and record["fingerprint"] != work.fingerprint


def _finished(work: Work) -> Finished:
    return Finished(work.stem, work.source, work.cache_key, work.entry.etag if work.entry else None)


def _is_erased(output: Output, record: Record, has_record: bool) -> bool:
    """A copy of an erased recording that has a record of its own was not chosen, and stays."""
    erased = erasures.current(output)
    return erased.has_record(record) or (not has_record and erased.has_audio_of(record))


def _keeping_edits(
    output: Output, stem: str, new: Record, formats: tuple[str, ...], keeps_words: bool
) -> tuple[Record, bool]:
    """Gives the record to write, and whether a copy of the old one was kept."""
    content = output.read(stem)
    try:
        old = None if content is None else records.decode(content)
    except DamagedRecord:
        old = None
    if not old:
        if content:
            copy = output.keep_copy(stem, "json", content)
            _LOG.warning("transcripts/%s.json is no whole record. It is kept as %s.", stem, copy)
        return new, bool(content)
    # A redaction leaves no copy of the files that it makes again.
    if records.settings_of(old).redact == records.settings_of(new).redact:
        meant = corrections.as_meant(Indexed(), old)
        for name in set(formats) - set(output.remade_formats):
            if (text := output.read(stem, name)) and text != output.render(meant, name):
                output.keep_copy(stem, name, text)
    if not records.may_be_corrected(old):
        return new, False
    if keeps_words:  # the corrections live on in the new record
        new = new | {"checksum": None}
        if corrections.is_consistent(old):
            return new, False
    copy = output.keep_copy(stem, "json", content or b"")
    if old.get("checksum"):
        _LOG.warning("transcripts/%s.json was corrected by hand. It is kept as %s.", stem, copy)
    return new, True

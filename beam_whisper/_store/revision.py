"""Replacements and redaction hold for a whole output: also for records that no run names."""

import datetime
import json
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from beam_whisper import _sinks, _stages
from beam_whisper._core import ids, pinned, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._core.settings import (
    RecordSettings,
    Settings,
    hashed_prompt,
    parsed,
    redacting_all,
)
from beam_whisper._sources import manifests
from beam_whisper._sources.folders import MEDIA_EXTENSIONS
from beam_whisper._stages import replacements
from beam_whisper._stages.stage import ModelCache, TextContext
from beam_whisper._store import shards
from beam_whisper._store.exports import Exports
from beam_whisper._store.output import Output, is_partial
from beam_whisper.transcript import Segment, Transcript

_LOG = logging.getLogger(__name__)
SETTINGS = ("replacements", "redact", "name_model")
_APPLIED = "revised"  # under meta/: what every record has had, and what could not be redacted
_LEFT = "not_redacted"
_NAMED_AFTER_AUDIO = re.compile(
    rf"\.(?:{'|'.join(MEDIA_EXTENSIONS)})(?:@[\d.]+-[\w.]+)?\Z|\.parquet/\d+\Z", re.IGNORECASE
)
# The spoken words in each line of a text file, after any times or a speaker's mark.
_SPOKEN = {
    "txt": r"^(?:S\d+: )?(.*\S)",
    "srt": r"^(?!\d+\r?\n.*-->|.*-->)(?:S\d+: )?(.*\S)",
    "vtt": r"^(?!WEBVTT|.*-->)(?:<v [^>]*>)?(.*\S)",
    "tsv": r"^\d+\t\d+\t([^\t\r\n]+)",
    "rttm": r"(?!)()",
}


def carried(known: RecordSettings, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, with what the output has of these settings. Redaction only ever grows."""
    result = {**Revision.of(known).settings, **given}
    if "redact" in result:
        result["redact"] = redacting_all(known.redact, result["redact"])
    if file := result.get("replacements"):
        try:  # the file may have been edited since
            file = parsed("replacements", file if "replacements" in given else pinned.path_of(file))
            replacements.Table(file)
        except UsageError as error:
            if "replacements" in given:
                raise
            advice = "It holds this output's replacements. Give --replacements FILE, or ''."
            raise UsageError(f"{error} {advice}") from None
        result["replacements"] = file
    return result


def asks_for_more(output: Output, redact: str | None, file: str | None) -> bool:
    """Whether these flags would change anything in the output, or leave a file to be named."""
    applied = output.read_meta(_APPLIED)
    if file and parsed("replacements", file) != applied.get("replacements"):
        return True
    is_wider = redacting_all(applied.get("redact"), redact) != applied.get("redact")
    return bool(redact) and (is_wider or applied.get(_LEFT) != {})


def forget_deleted(output: Output) -> None:
    """The name of a file that could not be redacted may be an erased recording's."""
    applied = output.read_meta(_APPLIED)
    left = {path: seen for path, seen in applied.get(_LEFT, {}).items() if storage.stat(path)}
    if left != applied.get(_LEFT, {}):
        output.write_meta(_APPLIED, applied | {_LEFT: left})


@dataclass(frozen=True)
class Revision:
    """What every record is to have."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    language: str | None = None  # of a text that has no record to name one
    is_due: bool = False  # records that are unchanged since the last run may still lack it
    checks_files: bool = False  # other files may hold words that it redacts

    @classmethod
    def of(cls, settings: RecordSettings | None) -> "Revision":
        settings = settings or RecordSettings()
        own = {name: value for name, value in settings.only(SETTINGS).items() if value}
        return cls(own, re.split("[,-]", settings.language or "en")[0])

    def against(self, output: Output) -> "Revision":
        """With how much of it is still to do there."""
        applied = output.read_meta(_APPLIED)
        is_due = self.settings != {name: applied[name] for name in SETTINGS if name in applied}
        checks_files = "redact" in self.settings and (is_due or _LEFT not in applied)
        return replace(self, is_due=is_due, checks_files=checks_files)

    def applied(self, record: Record, models: ModelCache) -> Record:
        """The same object if it needs nothing. It takes no audio and no server."""
        made = records.settings_of(record)
        wanted = replace(made, **self.settings)
        wanted = replace(wanted, redact=redacting_all(made.redact, wanted.redact))
        if wanted == made:
            return record
        context = TextContext(wanted.in_effect(), made.in_effect(), models)
        transcript = _stages.apply(records.to_transcript(record), context)
        now = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
        revised = record | replace(transcript, transcribed_at=now).to_dict()
        if wanted.redact:
            revised["metadata"] = records.without_words(revised["metadata"])
        checksum = None if records.may_be_corrected(record) else records.checksum(revised)
        settings = record["settings"] | asdict(wanted.for_storing())
        return revised | {"checksum": checksum, "settings": settings}

    def redacted(self, content: bytes, kind: str, models: ModelCache) -> bytes:
        """A text file that has no record to be made from, with its layout as it is."""
        text = content.decode(errors="replace")
        found = list(re.finditer(_SPOKEN.get(kind, _SPOKEN["txt"]), text, re.MULTILINE))
        transcript = Transcript(
            id="",
            source=None,
            transcribed_at="",
            duration=len(found),
            speech_seconds=len(found),
            language=self.language,
            model="",
            text="",
            segments=tuple(Segment(at, at + 1, line[1]) for at, line in enumerate(found)),
        )
        settings = Settings(
            redact=self.settings["redact"], name_model=self.settings.get("name_model")
        )
        segments = _stages.apply(transcript, TextContext(settings, None, models)).segments
        if segments == transcript.segments:
            return content
        for segment in reversed(segments):
            start, end = found[int(segment.start)].span(1)
            text = text[:start] + segment.text + text[end:]
        return text.encode()

    def finish(self, output: Output, lost: Collection[str], damaged: Collection[str]) -> list[str]:
        """Once the records have it. Gives the files that may still hold what it redacts.

        `lost` and `damaged` are the stems of records that were deleted, or cannot be read.
        """
        applied = output.read_meta(_APPLIED)
        paths = [path for path, seen in applied.get(_LEFT, {}).items() if _hash_at(path) == seen]
        if self.checks_files:
            paths = list(_Redacting(self, output).everything(lost, damaged))
        # A file is named by every run, until a person has changed or deleted it.
        state = {**self.settings, _LEFT: {path: _hash_at(path) for path in paths}}
        if state != applied and (self.settings or applied):
            output.write_meta(_APPLIED, state)
        return sorted(paths)


class _Redacting:
    """All but the records and what is made from them: changes our files, and names the rest."""

    def __init__(self, revision: Revision, output: Output) -> None:
        self._revision = revision
        self._output = output
        self._models = ModelCache()

    def everything(self, lost: Collection[str], damaged: Collection[str]) -> Iterator[str]:
        output = self._output
        self._copies()
        exports = Exports(output)
        exports.locate_old()
        others = [*self._transcripts(lost, damaged), *self._runs(), *exports.redact(self._redacted)]
        others += (entry.path for entry in storage.walk(output.at("tables/")))
        for path in others:
            if is_partial(path):
                storage.delete(path)
            elif not shards.is_table(output, path) and self._may_hold_details(path):
                yield path
        for entry in list(storage.walk(output.at("."))):
            if is_partial(entry.path):
                storage.delete(entry.path)

    def _redacted(self, content: bytes, kind: str) -> bytes:
        return self._revision.redacted(content, kind, self._models)

    def _may_hold_details(self, path: str) -> bool:
        """Only plain text can be shown not to."""
        kind = path.rpartition(".")[2]
        try:
            content = storage.read(path) or b""
        except OSError:
            return True
        if kind in _SPOKEN and b"\0" not in content:
            return self._redacted(content, kind) != content
        return bool(content) and not path.endswith("/.DS_Store")

    def _copies(self) -> None:
        """A record's copy may hold corrections, so it is redacted. The others cannot be, safely."""
        deleted = 0
        for entry in list(storage.walk(self._output.at("replaced/"))):
            try:
                record = records.decode(storage.read(entry.path) or b"")
            except DamagedRecord:
                record = None
            if record:
                if (revised := self._revision.applied(record, self._models)) is not record:
                    storage.write(entry.path, records.encode(revised))
            elif self._revision.is_due:
                storage.delete(entry.path)
                deleted += 1
        if deleted:
            _LOG.warning("Copies under replaced/ that cannot be redacted are deleted: %d.", deleted)

    def _transcripts(self, lost: Collection[str], damaged: Collection[str]) -> Iterator[str]:
        """Redacts our text files that have no sound record, and gives the files of others."""
        output, folder = self._output, self._output.at("transcripts/")
        indexed = (output.read_state(f"index/{shard}") for shard in shards.indexed(output))
        sound = {stem for state in indexed for stem in state.get("entries", ())} - {*lost, *damaged}
        for entry in storage.walk(folder):
            stem, _, kind = entry.path[len(folder) :].rpartition(".")
            if stem in sound and (kind == "json" or kind in _sinks.TEXTS):
                continue
            is_ours = stem in lost or stem in damaged or _NAMED_AFTER_AUDIO.search(stem)
            if is_ours and kind in _SPOKEN:
                content = storage.read(entry.path) or b""
                if b"\0" not in content:  # or an editor has saved it as UTF-16
                    if (redacted := self._redacted(content, kind)) != content:
                        storage.write(entry.path, redacted)
                    continue
            yield entry.path

    def _runs(self) -> Iterator[str]:
        """Takes prompts out of what earlier runs have noted, and gives the files of others."""
        for entry in storage.walk(self._output.at("runs/")):
            name = entry.path.rpartition("/")[2]
            if name == "summary.json":
                summary = json.loads(storage.read(entry.path) or b"{}")
                if prompt := summary.get("settings", {}).get("prompt"):
                    summary["settings"]["prompt"] = hashed_prompt(prompt)
                    text = json.dumps(summary, indent=2, ensure_ascii=False)
                    storage.write(entry.path, f"{text}\n")
            elif name == "failures.jsonl":
                failures = list(map(json.loads, storage.lines(entry.path)))
                if (clean := list(map(_without_spoken_words, failures))) != failures:
                    storage.write(entry.path, b"".join(map(records.encode, clean)))
            elif name != "error.txt":
                yield entry.path


def _without_spoken_words(failure: dict[str, Any]) -> dict[str, Any]:
    if failure.get("metadata"):
        failure = failure | {"metadata": records.without_words(failure["metadata"])}
    if failure["reason"] != "bad_manifest_row" or not failure.get("metadata"):
        return failure
    return failure | {"metadata": manifests.without_prompt(failure["metadata"], failure["message"])}


def _hash_at(path: str) -> str | None:
    try:
        content = storage.read(path)
    except OSError:
        return "unreadable"
    return None if content is None else ids.short_hash(content)

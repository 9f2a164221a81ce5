"""The output folder: where things are in it, and what a run is to put there."""

import contextlib
import datetime
import json
import os
import re
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_whisper import _sinks
from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import JobError
from beam_whisper._core.progress import Progress
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._core.settings import RecordSettings
from beam_whisper._core.storage import EVERYTHING, NameRange
from beam_whisper._sinks.cues import CueLimits

NAME_CLASHES = (IsADirectoryError, NotADirectoryError, FileExistsError)
_PARTIAL = re.compile(rf"/\.[0-9a-f]{{32}}{re.escape(storage.PARTIAL_SUFFIX)}\Z")
_SUFFIXES = "|".join(("json", *_sinks.TEXTS))
_OWN_FILE = re.compile(
    rf"((?:transcripts|replaced/[^/]+)/)(.+)(\.(?:{_SUFFIXES})(?:~|\.bak|\.orig)?)", re.DOTALL
)


class OwnFile(NamedTuple):
    """One recording's: its record, a file beside it, a copy of either, or an editor's backup."""

    folder: str
    stem: str
    ending: str

    @property
    def name(self) -> str:
        return "".join(self)


class Listed(NamedTuple):
    """A record as a listing shows it."""

    stem: str
    etag: str  # empty if there is no record
    formats: tuple[str, ...] = ()  # of the files beside it


@dataclass(frozen=True)
class Run:
    started: float = field(default_factory=time.time)
    salt: str = field(default_factory=lambda: uuid.uuid4().hex[:6])

    @property
    def started_at(self) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.started, datetime.UTC)

    @property
    def name(self) -> str:
        return f"{self.started_at:%Y%m%dT%H%M%SZ}-{self.salt}"


@dataclass(frozen=True)
class Remembered:
    """What the output keeps of earlier runs."""

    settings: RecordSettings | None = None  # for new recordings
    variants: tuple[Mapping[str, Any], ...] = ()  # each choice of model, language... in its records
    formats: tuple[str, ...] = ("txt", "jsonl")
    cue_limits: CueLimits = field(default_factory=CueLimits)
    layout: Mapping[str, Any] = field(default_factory=dict)  # as the last finished run left it


@dataclass(frozen=True)
class Output:
    """Tables are divided by day where ids start with a date, so that a dated run touches few."""

    path: str
    remembered: Remembered = field(default_factory=Remembered)
    formats: tuple[str, ...] = ()
    cue_limits: CueLimits = field(default_factory=CueLimits)
    bigquery_table: str | None = None
    remade_formats: tuple[str, ...] = ()  # which every record needs anew
    day_patterns: tuple[str, ...] = ()
    has_pointers: bool = False  # for dated runs and streams; see `identity.write_pointer`
    own_days_only: bool = False  # this run need not list the records of other days
    read_only: bool = False
    erasures_at_start: frozenset[str] = frozenset()  # the files under erased/
    run: Run = field(default_factory=Run)
    progress: Progress = field(default_factory=Progress)

    def at(self, name: str) -> str:
        return storage.join(self.path, name)

    @property
    def root_depths(self) -> list[int]:
        """Of the input roots that the records' ids came from."""
        return self.remembered.layout.get("root_depths", [])

    def day_of(self, stem: str) -> str:
        found = (re.match(pattern, stem) for pattern in self.day_patterns)
        return next((match[0] for match in found if match), "")

    def read(self, stem: str, suffix: str = "json") -> bytes | None:
        try:
            return storage.read(self.at(f"transcripts/{stem}.{suffix}"))
        except IsADirectoryError:
            return None

    def read_record(self, stem: str) -> Record | None:
        """None for a file that is missing, or someone else's, such as a copy of a record."""
        content = self.read(stem)
        record = None if content is None else records.decode(content)
        return record if record and ids.file_stem(record["id"]) == stem else None

    def sound_record(self, stem: str) -> Record | None:
        """Also None for a damaged one."""
        try:
            return self.read_record(stem)
        except DamagedRecord:
            return None

    def write_record(self, stem: str, record: Record, formats: Collection[str] = ()) -> None:
        """The JSON goes last: it is the mark that the recording is finished."""
        self.write_texts(stem, record, formats)
        self.write(f"transcripts/{stem}.json", records.encode(record))

    def replace_record(self, stem: str, record: Record, formats: Collection[str]) -> None:
        """The JSON goes first: after a crash, it is what tells the next run to renew the rest."""
        self.write_record(stem, record)
        self.write_texts(stem, record, formats)

    def write_texts(self, stem: str, record: Record, formats: Collection[str]) -> None:
        for name in _sinks.TEXTS.keys() & formats:
            self.write(f"transcripts/{stem}.{name}", self.render(record, name))

    def render(self, record: Record, name: str) -> bytes:
        transcript = records.to_transcript(record)
        return _sinks.TEXTS[name](transcript, self.cue_limits).encode(errors="replace")

    def keep_copy(self, stem: str, suffix: str, content: bytes) -> str:
        """For what is about to be replaced, and may hold a person's work. Gives its place."""
        name = f"replaced/{ids.short_hash(content)[:8]}/{stem}.{suffix}"
        self.write(name, content)
        return name

    def write(self, name: str, content: str | bytes) -> None:
        if self.read_only:
            return
        try:
            storage.write(self.at(name), content)
        except NAME_CLASHES:
            raise
        except OSError as error:
            raise JobError(f"Cannot write to {self.path}: {error.strerror or error}.") from error

    def check_writable(self) -> None:
        for folder in ("", "transcripts/", "tables/", "runs/", "meta/", ".state/"):
            is_local = not storage.is_remote(self.at(folder))
            if folder and is_local and not os.path.lexists(self.at(folder[:-1])):
                continue  # it will be made like any file, and a run that fails leaves none behind
            probe = self.at(f"{folder}.{uuid.uuid4().hex}{storage.PARTIAL_SUFFIX}")
            try:
                storage.write(probe, b"?")
                storage.delete(probe)
            except Exception as error:  # each filesystem has errors of its own
                cause = getattr(error, "strerror", None) or error
                raise JobError(f"Cannot write to {self.at(folder)}: {cause}.") from error

    def split_records(self, prefix: str) -> list[NameRange]:
        """Shares of `list_records`, for several workers."""
        return storage.split(self.at(f"transcripts/{prefix}"))

    def list_records(
        self,
        prefix: str,
        tidy: bool = False,
        files: int | None = None,
        within: NameRange = EVERYTHING,
    ) -> Iterator[Listed]:
        """With `tidy`, deletes what a killed run left half written. `files` ends it early."""
        folder = self.at("transcripts/")
        # Listings are sorted, so the files of one stem are near each other. They need not be
        # adjacent: a.json, a.mp3.json, a.srt.
        open_stems: dict[str, dict[str, str]] = {}
        for entry in storage.walk(folder + prefix, limit=files, within=within):
            name = entry.path[len(folder) :]
            if tidy and is_partial(entry.path):
                storage.delete(entry.path)
            for stem in [stem for stem in open_stems if not name.startswith(f"{stem}.")]:
                yield from _listed(stem, open_stems.pop(stem))
            stem, _, suffix = name.rpartition(".")
            if suffix == "json" or suffix in _sinks.TEXTS:
                open_stems.setdefault(stem, {})[suffix] = entry.etag
        for stem, etags in open_stems.items():
            yield from _listed(stem, etags)

    def look_up(self, stem: str) -> Listed:
        start = self.at(f"transcripts/{stem}.")
        if not (entry := storage.stat(f"{start}json")):
            return Listed(stem, "")
        return Listed(stem, entry.etag, tuple(f for f in _sinks.TEXTS if storage.stat(start + f)))

    def own_files(self, *prefixes: str) -> Iterator[OwnFile]:
        for prefix in prefixes or ("transcripts/", "replaced/"):
            for entry in storage.walk(self.at(prefix)):
                if found := _OWN_FILE.fullmatch(entry.path.removeprefix(self.at(""))):
                    yield OwnFile(*found.groups())

    def remove_empty_folders(self) -> None:
        """Their names are parts of ids."""
        tops = () if storage.is_remote(self.path) else (self.at("transcripts"), self.at("replaced"))
        for top in tops:
            for folder, _, files in os.walk(top, topdown=False):
                if not files and folder != top:
                    with contextlib.suppress(OSError):  # it has folders
                        os.rmdir(folder)

    def read_state(self, name: str) -> dict[str, Any]:
        """All under .state/ can be rebuilt, so what cannot be read counts as absent."""
        try:
            return _decoded(storage.read(self.at(f".state/{name}.json")))
        except ValueError:
            return {}

    def write_state(self, name: str, state: Mapping[str, Any]) -> None:
        self.write(f".state/{name}.json", encoded_state(state))

    def read_meta(self, name: str) -> dict[str, Any]:
        """meta/ holds what cannot be rebuilt from the records. Release 0.2 had it under .state/."""
        path = self.at(f"meta/{name}.json")
        try:
            return _decoded(storage.read(path)) or self.read_state(name)
        except ValueError:
            raise JobError(f"{path} is not valid JSON. Restore it, or delete it.") from None

    def write_meta(self, name: str, state: Mapping[str, Any]) -> None:
        self.write(f"meta/{name}.json", encoded_state(state))

    def migrate(self) -> None:
        """Moves to meta/ what release 0.2 kept under .state/."""
        for name in ("settings", "revised", "exports", *self.state_names("nights/")):
            if self.read_state(name):
                self.write_meta(name, self.read_meta(name))
                storage.delete(self.at(f".state/{name}.json"))

    def state_names(self, prefix: str) -> list[str]:
        paths = (entry.path for entry in storage.walk(self.at(f".state/{prefix}")))
        names = (path.removeprefix(self.at(".state/")) for path in paths)
        return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def encoded_state(state: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": 1, **state}).encode()


def _decoded(content: bytes | None) -> dict[str, Any]:
    state = json.loads(content or b"{}")
    return state if isinstance(state, dict) and state.pop("version", None) == 1 else {}


def is_partial(path: str) -> bool:
    return bool(_PARTIAL.search(path))


def _listed(stem: str, etags: dict[str, str]) -> Iterator[Listed]:
    if "json" in etags:
        yield Listed(stem, etags.pop("json"), tuple(etags))

"""The files that `export` has written outside the output. Erasing and redaction reach them too.

A file is ours while it has the hash that it was written with. Any other is never changed.
"""

import contextlib
import functools
import gzip
import hashlib
import io
import json
import logging
import math
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, BinaryIO

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._store import lock, silencing
from beam_whisper._store.output import Output, encoded_state
from beam_whisper._store.reading import Scan

_LOG = logging.getLogger(__name__)
TEXTS, MANIFESTS = ("srt", "vtt", "txt"), ("nemo", "lhotse")
AUDIO = "audio"  # of a manifest's lines
SILENCED = "silenced"  # a whole recording, less its redactions
CLIPS_FOLDER = "audio"  # beside a manifest
_NAME = "exports"


@dataclass(frozen=True)
class Exported:
    """How a file was made."""

    format: str
    recordings: dict[str, str] = field(default_factory=dict)  # by id as exported: its stem now
    min_logprob: float | None = None
    is_beside_source: bool = False
    digest: str = ""
    basis: str = ""  # of audio: a hash of which it is, and of what its record had redacted
    stretch: list[float] | None = None  # a clip's start and end. None for a whole recording
    cue_limits: dict[str, Any] = field(default_factory=dict)  # in place of the output's

    @classmethod
    def of(cls, kind: str, names: Iterable[str], **more: Any) -> "Exported":
        return cls(kind, {name: ids.file_stem(name) for name in names}, **more)


class Exports:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._files, self._unlocated = _read(output)
        self._saved = dict(self._files), dict(self._unlocated)
        self._silences = functools.lru_cache(1)(self._read_silences)  # clips come by record

    def write(self, path: str, content: bytes | BinaryIO, made: Exported) -> bool:
        """False if it had that content already. Raises `FileExistsError` for somebody else's."""
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        old, new = _digest_at(path), _digest(source)
        known = self._files[path].digest if path in self._files else None
        if old not in (None, new, known, self._unlocated.get(ids.short_hash(path))):
            raise FileExistsError(path)
        if old != new:
            source.seek(0)
            with storage.replacing(path) as file:
                shutil.copyfileobj(source, file)
        self._unlocated.pop(ids.short_hash(path), None)
        self._files[path] = replace(made, digest=new)
        return old != new

    def has(self, path: str, made: Exported) -> bool:
        """Whether the file is there, as it was made in this way."""
        known = self._files.get(path)
        return known is not None and known == replace(made, digest=_digest_at(path) or "")

    def save(self) -> None:
        """Keeps what other commands have noted meanwhile, or no erase would find their files."""
        if (self._files, self._unlocated) != self._saved:
            with lock.held(self._output.at("meta")):
                files, unlocated = _read(self._output)
                self._files = _merged(self._saved[0], self._files, files)
                self._unlocated = _merged(self._saved[1], self._unlocated, unlocated)
                self._output.write_meta(_NAME, self._as_state())
            self._saved = dict(self._files), dict(self._unlocated)

    def render(self, parts: Sequence[Record], made: Exported) -> bytes:
        """Beside its source, a file's spans share one text, in the file's own time."""
        parts = [_sure(part, made.min_logprob) for part in parts]
        whole = parts[0]
        if made.is_beside_source:
            timed = [(part, records.settings_of(part).span_offset) for part in parts]
            moved = [_later(s, offset) for part, offset in timed for s in part["segments"]]
            whole = whole | {
                "segments": sorted(moved, key=lambda segment: segment["start"]),
                "duration": max(offset + part["duration"] for part, offset in timed),
            }
        limits = replace(self._output.cue_limits, **made.cue_limits)
        return replace(self._output, cue_limits=limits).render(whole, made.format)

    def renamed(self, stems: Mapping[str, str]) -> tuple[str, bytes] | None:
        """The name and content of this list, once records have these new stems."""
        for path, made in self._files.items():
            now = {name: stems.get(stem, stem) for name, stem in made.recordings.items()}
            self._files[path] = replace(made, recordings=now)
        return (f"meta/{_NAME}.json", encoded_state(self._as_state())) if self._files else None

    def locate_old(self) -> None:
        """Finds those of release 0.2 that are beside their sources. The rest can be anywhere."""
        for record in Scan(self._output.path).records() if self._unlocated else ():
            for kind in TEXTS:
                path = path_beside_source(record, kind)
                if digest := self._unlocated.pop(ids.short_hash(path), None):
                    self._files[path] = Exported(kind, is_beside_source=True, digest=digest)
                if path in self._files:
                    made = self._files[path]
                    own = {record["id"]: ids.file_stem(record["id"])}
                    self._files[path] = replace(made, recordings=made.recordings | own)
        if self._unlocated:
            _LOG.warning(
                "Files that an earlier release exported, to places that it did not note, keep "
                "their words: %d. Export to the same places again, or delete them.",
                len(self._unlocated),
            )
        self.save()

    def erase(self, is_erased: Callable[[str], bool]) -> list[str]:
        """Takes those stems' words out. Gives the files that somebody has edited, and keep them."""
        left = []
        for path, made in list(self._files.items()):
            kept = {name: stem for name, stem in made.recordings.items() if not is_erased(stem)}
            if kept != made.recordings:
                if not self._remake(path, replace(made, recordings=kept), only_drops=True):
                    left.append(path)
                    self._files[path] = replace(made, recordings=kept)
                if not kept:
                    self._files.pop(path, None)
        self.save()
        return left

    def redact(self, redacted: Callable[[bytes, str], bytes]) -> list[str]:
        """From the records, which are redacted by now. Gives the files that somebody has edited."""
        # Manifests come last, so that they lose the lines of the clips that have gone.
        files = sorted(self._files.items(), key=lambda item: item[1].format in MANIFESTS)
        left = [path for path, made in files if not self._remake(path, made, redacted=redacted)]
        self.save()
        return left

    def _remake(
        self,
        path: str,
        made: Exported,
        only_drops: bool = False,
        redacted: Callable[[bytes, str], bytes] | None = None,
    ) -> bool:
        """False if the file is no longer ours, or cannot be changed."""
        try:
            if (digest := _digest_at(path)) is None:
                del self._files[path]
            elif made.format in MANIFESTS and digest == made.digest:
                self._filter(path, made, only_drops)
            elif made.format in MANIFESTS:
                return False
            elif made.format == SILENCED:
                return self._silence(path, made, is_ours=digest == made.digest)
            elif made.format == AUDIO:
                return self._drop_if_telling(path, made, is_ours=digest == made.digest)
            elif digest != made.digest:
                # Ours all the same if an earlier try was cut off before it could note the hash.
                parts = self._records(made)
                if not (parts and storage.read(path) == self.render(parts, made)):
                    return False
                self._files[path] = replace(made, digest=digest)
            elif parts := self._records(made):
                self.write(path, self.render(parts, made), made)
            elif redacted:  # its record is deleted or damaged
                self.write(path, redacted(storage.read(path) or b"", made.format), made)
            else:
                _delete(path, self._files.pop(path))
        except OSError:
            return False
        return True

    def _silence(self, path: str, made: Exported, is_ours: bool) -> bool:
        """Works on the copy, since the source may be gone. If it cannot, the copy is deleted."""
        parts = self._records(made)
        if parts and silencing.basis(parts[0]) == made.basis:
            return True
        if not is_ours:
            return False
        if parts and silencing.is_same_audio(parts[0], made.basis):
            with contextlib.suppress(RecordingError), tempfile.TemporaryFile() as spool:
                with storage.open_file(path) as file:
                    silencing.silence_more(file, path, parts[0], spool)
                self.write(path, spool, replace(made, basis=silencing.basis(parts[0])))
                self.save()  # it could not be known again without its hash
                return True
        _delete(path, self._files.pop(path))
        return True

    def _drop_if_telling(self, path: str, made: Exported, is_ours: bool) -> bool:
        """A clip stays only while its record shows that nothing in it is redacted."""
        start, end = made.stretch or (0, math.inf)
        for stem in made.recordings.values():
            if not any(a < end and start < b for a, b in self._silences(stem, made.basis)):
                return True
        if is_ours:
            _delete(path, self._files.pop(path))
        return is_ours

    def _read_silences(self, stem: str, basis: str) -> list[tuple[float, float]]:
        """All of it, if no record speaks for that audio."""
        record = self._output.sound_record(stem)
        if not record or (basis and not silencing.is_same_audio(record, basis)):
            return [(0, math.inf)]
        return silencing.silences(record)

    def _records(self, made: Exported) -> list[Record]:
        found = filter(None, map(self._output.sound_record, made.recordings.values()))
        return [{"segments": []} | record for record in found]

    def _filter(self, path: str, made: Exported, only_drops: bool) -> None:
        """Keeps the lines of the recordings that are left, whose texts their records still have."""
        name, texts = None, set()
        with tempfile.TemporaryFile() as spool, storage.open_file(path) as old:
            with packed(spool, path) as new:
                for line in gzip.open(old) if path.endswith(".gz") else old:  # noqa: SIM115
                    recording, text, audio = _line_facts(json.loads(line), made.format)
                    if (stem := made.recordings.get(recording)) is None:
                        continue
                    if not only_drops and name != stem:
                        segments = (self._output.sound_record(stem) or {}).get("segments", ())
                        name, texts = stem, {segment["text"] for segment in segments}
                    if only_drops:
                        new.write(line)
                    elif text in texts and not self._is_lost_clip(audio, path):
                        new.write(_without_words(line, made.format))
            self.write(path, spool, made)
        self.save()  # unlike a text, it could not be known again without its hash

    def _is_lost_clip(self, audio: str, manifest: str) -> bool:
        folder = storage.parent(manifest)
        path = audio if storage.is_remote(audio) else posixpath.join(folder, audio)
        is_clip = path.startswith(storage.join(folder, f"{CLIPS_FOLDER}/"))
        return is_clip and path not in self._files and not storage.stat(path)

    def _as_state(self) -> dict[str, Any]:
        paths = {path: asdict(made) for path, made in self._files.items()}
        return {"paths": paths, "files": self._unlocated}


def path_beside_source(record: Record, kind: str) -> str:
    """The name under which players load it."""
    language = "en" if records.settings_of(record).task == "translate" else record["language"]
    return ".".join(filter(None, (posixpath.splitext(record["source"])[0], language, kind)))


def _read(output: Output) -> tuple[dict[str, Exported], dict[str, str]]:
    """And the files of release 0.2, which kept only hashes: of each one's path and content."""
    state = output.read_meta(_NAME)
    files = {path: Exported(**made) for path, made in state.get("paths", {}).items()}
    return files, state.get("files", {})


def _merged(old: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in theirs.items() if key in ours or key not in old}
    return kept | {key: value for key, value in ours.items() if value != old.get(key)}


def _sure(record: Record, min_logprob: float | None) -> Record:
    """With only the segments that pass. One with no score does not."""
    if min_logprob is None:
        return record
    scored = (segment for segment in record["segments"] if segment.get("avg_logprob") is not None)
    return record | {"segments": [each for each in scored if each["avg_logprob"] >= min_logprob]}


@contextlib.contextmanager
def packed(file: Any, path: str) -> Iterator[Any]:
    """Compresses what is written to `file`, if the name asks for it, with no time stamp."""
    if not path.endswith(".gz"):
        yield file
        return
    with gzip.GzipFile("", "wb", 6, file, mtime=0) as compressing:
        yield compressing


def _line_facts(line: dict[str, Any], kind: str) -> tuple[str, str, str]:
    """Its recording's id, its text and the path of its audio."""
    if kind == "nemo":
        return line["recording_id"], line["text"], line["audio_filepath"]
    [supervision], [source] = line["supervisions"], line["recording"]["sources"]
    name = supervision["custom"].get("source_id", supervision["recording_id"])
    return name, supervision["text"], source["source"]


def _without_words(line: bytes, kind: str) -> bytes:
    """Each line has its recording's metadata, which may hold all of that recording's words."""
    whole = json.loads(line)
    holder = whole if kind == "nemo" else whole["supervisions"][0]["custom"]
    if isinstance(metadata := holder.get("metadata"), str):  # JSON, to hide it from Lhotse
        clean = records.without_words(json.loads(metadata))
        holder["metadata"] = json.dumps(clean, ensure_ascii=False)
    elif metadata:
        holder["metadata"] = records.without_words(metadata)
    return line if holder.get("metadata") == metadata else records.encode(whole)


def _later(timed: dict[str, Any], seconds: float) -> dict[str, Any]:
    words = (
        {"words": [_later(word, seconds) for word in timed["words"]]} if "words" in timed else {}
    )
    return timed | words | {edge: timed[edge] + seconds for edge in ("start", "end")}


def _delete(path: str, made: Exported) -> None:
    """With the folders that only its id has caused."""
    storage.delete(path)
    depth = 0 if made.is_beside_source else next(iter(made.recordings), "").count("/")
    with contextlib.suppress(OSError):
        for _ in range(min(depth, 1) if made.stretch else depth):
            os.rmdir(path := storage.parent(path))


def _digest_at(path: str) -> str | None:
    if storage.stat(path):
        with storage.open_file(path) as file:
            return _digest(file)
    return "no file" if os.path.lexists(path) else None  # a folder, or a link to nothing


def _digest(file: BinaryIO) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()[:16]  # type: ignore[call-overload]

"""The recordings in an archive, with their names and metadata."""

import contextlib
import io
import json
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from beam_whisper._core import ids
from beam_whisper._core.errors import RecordingError, UsageError
from beam_whisper._core.ids import printable
from beam_whisper._core.member import Member
from beam_whisper._core.storage import Entry
from beam_whisper._core.work import Work
from beam_whisper._sources import archives
from beam_whisper._sources.archives.base import Archive, Item
from beam_whisper._sources.cells import plain
from beam_whisper._sources.folders import MEDIA_EXTENSIONS
from beam_whisper._sources.lines import read_lines
from beam_whisper._sources.place import Found, Ignored, Place
from beam_whisper.transcript import Audio, Failure

_MAX_SIDECAR_BYTES = 1_000_000
_Sidecar = dict[str, Any] | RecordingError


def accepts(place: Place) -> bool:
    return place.is_archive


def check(place: Place) -> None:
    """A doubt about the column is likely to hold for every shard, so it stops the run."""
    try:
        with archives.opened(place.path, place.audio_column):
            pass
    except RecordingError as error:
        if error.reason == "no_audio_column":
            raise UsageError(f"{place.path}: {error}") from None


def read(place: Place) -> Iterator[Found]:
    whole = Audio(place.path, id=ids.recording_id(place.path, place.root))
    files: list[Work] = []  # they wait for the end, since a sidecar may be anywhere
    sidecars: dict[str, dict[str, _Sidecar]] = {suffix: {} for suffix in _READERS}
    has_recordings = False
    try:
        with archives.opened(place.path, place.audio_column) as (archive, entry):
            for item in archive.named_items():
                if isinstance(item, RecordingError):
                    yield _failure(whole, item)
                elif item.columns is not None:
                    yield _work(item, whole, entry, place)
                elif (suffix := _suffix(item.name)) in _READERS:
                    key = f"{place.path}/{item.name}".rpartition(".")[0]
                    sidecars[suffix][key] = _READERS[suffix](archive, item)
                    continue
                elif suffix in MEDIA_EXTENSIONS:
                    files.append(_work(item, whole, entry, place))
                elif suffix in ("7z", "rar") or (suffix and archives.is_archive(item.name)):
                    message = "It is an archive inside an archive. Unpack the outer one first."
                    yield _work(item, whole, entry, place).failure("nested_archive", message)
                else:
                    yield Ignored()
                    continue
                has_recordings = True
        if not has_recordings:
            raise RecordingError("no_audio", "The archive holds no audio or video files.")
    except RecordingError as error:
        yield _failure(whole, error)
    yield from _with_sidecars(files, sidecars)


def _work(item: Item, whole: Audio, archive: Entry, place: Place) -> Work:
    path = f"{archive.path}/{item.name}"
    return Work(
        Audio(path, id=f"{whole.id}/{item.name}", metadata=item.columns or {}),
        entry=Entry(path, item.size, archive.etag),
        member=Member(archive.path, place.audio_column, item.part, item.position),
    )


def _suffix(name: str) -> str:
    """Nothing for the `._` file in which macOS keeps another file's attributes."""
    last = posixpath.basename(name)
    return "" if last.startswith("._") or "." not in last else last.rpartition(".")[2].lower()


def _json(archive: Archive, item: Item) -> _Sidecar:
    try:
        if item.size > _MAX_SIDECAR_BYTES:
            raise ValueError(f"it has over {_MAX_SIDECAR_BYTES:,} bytes")
        value = plain(json.loads(archive.content(item.position)))
    except (ValueError, RecursionError, RecordingError) as error:
        cause = str(error).rstrip(".")
        return RecordingError("bad_sidecar", f"{item.name} cannot be read as JSON: {cause}.")
    return value if isinstance(value, dict) else {"json": value}


def _txt(archive: Archive, item: Item) -> _Sidecar:
    """A text that cannot be had costs only its column: nothing is erased or joined by it."""
    if item.size <= _MAX_SIDECAR_BYTES:
        with contextlib.suppress(RecordingError):
            lines = read_lines(io.BytesIO(archive.content(item.position)), item.name)
            return {"txt": "\n".join(line for _, line in lines).strip()}
    return {}


_READERS = {"json": _json, "txt": _txt}


def _with_sidecars(files: list[Work], sidecars: dict[str, dict[str, _Sidecar]]) -> Iterator[Found]:
    unused = {(suffix, key) for suffix in sidecars for key in sidecars[suffix]}
    for work in files:
        folder, _, name = (work.audio.path or "").rpartition("/")
        # The last is WebDataset's rule: a sample's files agree up to their first dot.
        keys = [f"{folder}/{k}" for k in (name, name.rpartition(".")[0], name.partition(".")[0])]
        metadata: dict[str, Any] = {}
        error = None
        for suffix, known in sidecars.items():
            key = next(filter(known.__contains__, keys), "")
            unused.discard((suffix, key))
            if isinstance(columns := known.get(key, {}), RecordingError):
                error = columns
            else:
                metadata |= columns
        audio = replace(work.audio, metadata=metadata)
        yield _failure(audio, error) if error else replace(work, audio=audio)
    yield from (Ignored() for _ in unused)


def _failure(audio: Audio, error: RecordingError) -> Failure:
    return Failure(audio.id or "", printable(audio.path or ""), error.reason, error.message)

"""Files, folders and globs."""

import functools
import logging
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from apache_beam.io.filesystem import FileSystem

from beam_whisper._core import ids, storage
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.ids import printable
from beam_whisper._core.storage import EVERYTHING, Entry, NameRange
from beam_whisper._core.work import Work
from beam_whisper._sources import archives, dates
from beam_whisper._sources.place import Found, Ignored, Place
from beam_whisper.transcript import Audio, Failure

_LOG = logging.getLogger(__name__)
_EXTENSIONS = """
3g2 3gp 3gpp aac ac3 aif aifc aiff alaw amr ape asf au avi awb caf dts eac3 f4a f4v flac flv g722
g729 gsm m2ts m4a m4b m4r m4v mka mkv mov mp1 mp2 mp3 mp4 mpc mpeg mpg mpga mts mulaw mxf oga ogg
ogv opus pcma pcmu qta ra rf64 rm slin sln sln12 sln16 sln24 sln32 sln44 sln48 snd sph spx ts tta ul
ulaw vob voc vox w64 wav wave weba webm wma wmv wtv wv
"""
MEDIA_EXTENSIONS = frozenset(_EXTENSIONS.split())
WILDCARD = re.compile(r"[*?[]")
_OUR_OWN = re.compile(
    r"(?:(?:transcripts|tables|runs|replaced|\.state)(?:/.*)?|failures\.jsonl|summary\.json|report\.html)"
    r"|bigquery\.json|meta/.*\.jsonl?|erased/[0-9a-f]+\.txt"
)


def accepts(place: Place) -> bool:
    return not place.is_manifest


def read(place: Place) -> Iterator[Found]:
    for item in list_input(place.path, place.output, place.within):
        yield found_at(item, place) if isinstance(item, Entry) else item


def found_at(entry: Entry, place: Place) -> Work | Place:
    if archives.is_archive(entry.path):
        return replace(place, path=entry.path, is_archive=True, within=EVERYTHING)
    return Work(Audio(entry.path, id=ids.recording_id(entry.path, place.root)), entry=entry)


def split(place: Place) -> list[Place]:
    """Shares of a bucket's listing, for several workers."""
    if not (accepts(place) and storage.is_remote(place.path)) or _file(place.path):
        return [place]
    return [replace(place, within=part) for part in storage.split(_listed_prefix(place.path)[0])]


class Selection:
    """Which files a folder or a glob takes. A listing and a watch both go by it."""

    def __init__(self, path: str, output: str) -> None:
        self._path = path
        self._output = output
        self.prefix, is_glob = _listed_prefix(path)
        self._glob = _matcher(path) if is_glob else None
        extension = re.search(r"\.(\w+)$", path.rpartition("/")[2]) if is_glob else None
        self._extensions = MEDIA_EXTENSIONS | ({extension[1].lower()} if extension else set())

    def covers(self, file: str) -> bool:
        is_inside = file.startswith(self.prefix) and not is_output(file, self._output)
        return is_inside and bool(not self._glob or self._glob.match(file))

    def takes(self, file: str) -> bool:
        """Of a file that it covers. The others are ignored."""
        name = file[self.prefix.rfind("/") + 1 :]
        hidden = any(part.startswith(".") and part != ".." for part in name.split("/"))
        stem, _, suffix = name.rpartition(".")
        is_taken = suffix.lower() in self._extensions
        if archives.is_archive(name):  # the glob itself must name it, not a folder above it
            is_taken = bool(self._glob and self._glob.fullmatch(file))
        return bool(stem) and is_taken and not hidden

    def enters(self, folder: str) -> bool:
        if is_output(folder, self._output):
            return False
        above = "/".join(self._path.split("/")[: folder.count("/") + 1])
        return not self._glob or "**" in above or bool(_matcher(above).match(folder))


def is_output(path: str, output: str) -> bool:
    inside = bool(output) and path.startswith(f"{output}/")
    return inside and bool(_OUR_OWN.fullmatch(path, len(output) + 1))


def list_input(
    path: str, output: str, within: NameRange = EVERYTHING
) -> Iterator[Entry | Ignored | Failure]:
    """A file that is named outright is taken whatever its extension."""
    if entry := _file(path):
        yield entry
        return
    selection = Selection(path, output)
    unreadable: list[OSError] = []
    for entry in storage.walk(selection.prefix, selection.enters, unreadable.append, within=within):
        if selection.covers(entry.path):
            is_taken = selection.takes(entry.path)
            if not is_taken and archives.is_archive(entry.path) and "/._" not in entry.path:
                _mention_archives(path, archives.suffix_of(entry.path))
            yield entry if is_taken else Ignored()
    for error in unreadable:
        folder, cause = printable(error.filename), RecordingError.from_read_error(error)
        yield Failure(folder, folder, cause.reason, cause.message.replace("file", "folder"))


@functools.lru_cache(maxsize=64)  # once, however often the folder is listed
def _mention_archives(folder: str, suffix: str) -> None:
    _LOG.warning(
        "A scan of %s leaves out its %s archives. They are read when named: --input %s",
        printable(folder),
        suffix,
        shlex.quote(printable(storage.join(folder, f"**/*{suffix}"))),
    )


def _listed_prefix(path: str) -> tuple[str, bool]:
    """And whether the path is a glob."""
    is_glob = bool(WILDCARD.search(path)) and not exists(path)
    return WILDCARD.split(path)[0] if is_glob else storage.join(path, ""), is_glob


def _matcher(glob: str) -> re.Pattern[str]:
    """Matches what the glob does, and everything below a folder that it matches."""
    pattern = FileSystem.translate_pattern(glob).removesuffix("\\Z").replace("/.*/", "/(?:.*/)?")
    return re.compile(pattern + r"(?:/|\Z)")


def _file(path: str) -> Entry | None:
    is_odd = not storage.is_remote(path) and os.path.lexists(path) and not os.path.isdir(path)
    return storage.stat(path) or (Entry(path, 0, "") if is_odd else None)


def exists(path: str) -> bool:
    if not storage.is_remote(path):
        return os.path.lexists(path)
    return bool(storage.stat(path) or next(storage.walk(storage.join(path, ""), limit=1), None))


def fixed_folder(path: str) -> str:
    fixed = dates.before_date(path)
    if WILDCARD.search(fixed) and not exists(storage.parent(fixed) if fixed != path else path):
        return storage.parent(WILDCARD.split(fixed)[0])
    return storage.parent(fixed) if fixed != path or _file(path) else path

"""Zip, tar and Parquet files that hold recordings. A new kind is a file here and a line in _KINDS.

A listing reads no more audio than it must step over. The members that need work are read later,
a part of the archive at a time, by the worker that transcribes them.
"""

import contextlib
import re
from collections.abc import Iterator

from beam_whisper._core import storage
from beam_whisper._core.storage import Entry
from beam_whisper._sources.archives.base import Archive, recording_errors
from beam_whisper._sources.archives.parquet import Parquet
from beam_whisper._sources.archives.tar import BrotliTar, Tar
from beam_whisper._sources.archives.zip import Zip

_COMPRESSIONS = "bz bz2 gz lz lz4 lzma lzo xz z zst zstd"
_CONTRACTIONS = "taz tb2 tbz tbz2 tgz tlz txz tz tz2 tzo tzst"
_KINDS: dict[str, type[Archive]] = {
    ".parquet": Parquet,
    ".tar": Tar,
    **{f".tar.{suffix}": Tar for suffix in _COMPRESSIONS.split()},
    **{f".{suffix}": Tar for suffix in _CONTRACTIONS.split()},
    ".tar.br": BrotliTar,
    ".zip": Zip,
}


def suffix_of(path: str) -> str:
    """That of an archive, as it is written in its name."""
    return next(path[-len(suffix) :] for suffix in _KINDS if path.lower().endswith(suffix))


def is_archive(path: str) -> bool:
    return path.lower().endswith(tuple(_KINDS))


def holding(source: str) -> str | None:
    """The archive that a record's source is inside, if any."""
    above = (source[: slash.start()] for slash in re.finditer("/", source))
    return next((path for path in above if is_archive(path) and storage.stat(path)), None)


@contextlib.contextmanager
def opened(path: str, audio_column: str | None) -> Iterator[tuple[Archive, Entry]]:
    kind = _KINDS[suffix_of(path).lower()]
    with contextlib.ExitStack() as stack:
        with recording_errors():
            if not (entry := storage.stat(path)):
                raise FileNotFoundError(path)
            file = stack.enter_context(storage.open_file(path, kind.read_ahead(entry.size)))
            archive = kind(file, audio_column)
        yield archive, entry

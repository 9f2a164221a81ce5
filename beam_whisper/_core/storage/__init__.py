"""Files on any Beam filesystem, with what Beam's own calls lack: atomic writes, cheap listings.

Each kind of storage is a class. Whichever it is, a failure is an `OSError`.
"""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

import google_crc32c

from beam_whisper._core.errors import UsageError
from beam_whisper._core.storage.base import EVERYTHING, Entry, NameRange, Storage, crc_etag
from beam_whisper._core.storage.local import PARTIAL_SUFFIX, LocalDisk

__all__ = ["EVERYTHING", "PARTIAL_SUFFIX", "Entry", "NameRange"]

_MISSING = (FileNotFoundError, NotADirectoryError)
_REQUESTS_AT_ONCE = 32
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(os.path.expanduser(path))


def location(given: str | os.PathLike[str]) -> str:
    """A path as a user gave it, made absolute and checked."""
    from apache_beam.io.filesystems import FileSystems

    path = absolute(os.fspath(given).removeprefix("file://"))
    try:
        FileSystems.get_filesystem(path)
    except ValueError:
        raise UsageError(f"{path} is on no filesystem that this Beam install knows.") from None
    return path.rstrip("/") or "/"


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def stat(path: str) -> Entry | None:
    """None if there is no file at that path."""
    try:
        return _storage(path).stat(path)
    except _MISSING:
        return None


def walk(
    prefix: str,
    enter: Callable[[str], bool] = lambda folder: True,
    on_error: Callable[[OSError], None] | None = None,
    limit: int | None = None,
    within: NameRange = EVERYTHING,
) -> Iterator[Entry]:
    """Every file whose path starts with `prefix`, or, in a bucket, those `within` a range.

    `enter` and `on_error` are asked about local folders. A broken link is listed, with no etag.
    """
    storage = _storage(prefix) if is_remote(prefix) else LocalDisk(enter, on_error)
    with contextlib.suppress(*_MISSING):
        yield from itertools.islice(storage.walk(prefix, within, limit), limit)


def split(prefix: str) -> list[NameRange]:
    """Ranges that together cover a listing, for several workers to `walk`. One, if it is short."""
    try:
        return _storage(prefix).split(prefix)
    except _MISSING:
        return [EVERYTHING]


def open_file(path: str, read_ahead: int = 2**22) -> BinaryIO:
    """An object no larger than `read_ahead` costs one request, however it is read."""
    return _storage(path).open(path, read_ahead)


def lines(path: str) -> Iterator[bytes]:
    """Whole lines only: a last one with no line break was cut short."""
    with open_file(path) as file:
        yield from (line for line in file if line.endswith(b"\n"))


def read(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        with open_file(path, read_ahead=2**26) as file:
            return file.read()
    except _MISSING:
        return None


def replacing(path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    """A file that takes its place whole when the block ends, or not at all."""
    return _storage(path).replacing(path)


def write(path: str, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def delete(path: str) -> None:
    with contextlib.suppress(*_MISSING):
        _storage(path).delete(path)


def each(place: str, act: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`, but several at a time if `place` is in a bucket, where each request waits."""
    if not (is_remote(place) and threading.main_thread().is_alive()):  # no pools at Python's exit
        yield from map(act, items)
        return
    left = iter(items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        while chunk := list(itertools.islice(left, _REQUESTS_AT_ONCE)):
            yield from pool.map(act, chunk)


@functools.lru_cache(maxsize=1024)  # a manifest names one file for each of its spans
def fingerprint(entry: Entry) -> str:
    """Of the content, and the same wherever that is stored."""
    return _storage(entry.path).fingerprint(entry)


def fingerprint_of(content: bytes) -> str:
    """What `fingerprint` gives for a file that holds these bytes."""
    return crc_etag(google_crc32c.Checksum(content).digest(), len(content))


def _storage(path: str) -> Storage:
    # Imported late: each client takes a second to load, and one is optional.
    if not is_remote(path):
        return LocalDisk()
    if path.startswith("gs://"):
        from beam_whisper._core.storage.gcs import CloudStorage

        return CloudStorage()
    if path.startswith("s3://"):
        try:
            from beam_whisper._core.storage.s3 import S3
        except ModuleNotFoundError:
            raise UsageError(f"{path} needs an extra: pip install 'beam-whisper[s3]'.") from None
        return S3()
    from beam_whisper._core.storage.beam_filesystem import BeamFilesystem

    return BeamFilesystem()

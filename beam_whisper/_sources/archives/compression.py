"""A compressed file as one that can be read at any place, and cheaply if that is forwards."""

import bz2
import gzip
import io
import lzma
import os
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import pyarrow

from beam_whisper._core.errors import RecordingError

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x5d\x00\x00": "lzma",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # as pzstd starts it
    b"\x04\x22\x4d\x18": "lz4",
    b"LZIP": "lzip",
    b"\x89LZO": "lzop",
    b"\x1f\x9d": "compress",
}
_IN_PYTHON: dict[str, Any] = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "lzma": lzma, "lzip": lzma}
_IN_ARROW = ("brotli", "lz4", "zstd")
_STEP_BYTES = 2**16  # read at once, and kept for a step back to a member's header


def codec_of(head: bytes) -> str | None:
    return next((name for mark, name in _SIGNATURES.items() if head.startswith(mark)), None)


def decompressed(file: BinaryIO, codec: str) -> BinaryIO:
    if codec not in (*_IN_PYTHON, *_IN_ARROW):
        message = f"It is compressed with {codec}, which cannot be read. Decompress it first."
        raise RecordingError("unreadable", message)
    return cast(BinaryIO, _Decompressed(file, codec))


class _Decompressed(io.BufferedIOBase):
    def __init__(self, file: BinaryIO, codec: str) -> None:
        self._file = file
        self._codec = codec
        self._position = 0
        self._rewind()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert whence == os.SEEK_SET
        self._position = offset
        return offset

    def tell(self) -> int:
        return self._position

    def read(self, count: int | None = None) -> bytes:
        assert count is not None
        if self._position < self._reached - len(self._held):
            self._rewind()
        end = self._position + count
        while self._reached < end and (
            block := self._stream.read(min(end - self._reached, _STEP_BYTES))
        ):
            self._held += block
            self._reached += len(block)
            del self._held[: -max(self._reached - self._position, 0) - _STEP_BYTES]
        start = len(self._held) - (self._reached - self._position)
        content = bytes(self._held[start : start + count])
        self._position += len(content)
        return content

    def _rewind(self) -> None:
        self._file.seek(0)
        if self._codec in _IN_PYTHON:
            self._stream = _IN_PYTHON[self._codec].open(self._file)
        else:  # Arrow closes the file that it is given
            lent = SimpleNamespace(read=self._file.read, closed=False, close=lambda: None)
            source = pyarrow.PythonFile(lent, "r")
            self._stream = pyarrow.CompressedInputStream(source, self._codec)
        self._held = bytearray()  # the last bytes before `_reached`
        self._reached = 0

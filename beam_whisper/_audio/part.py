"""Ranges of a file's bytes."""

import io
import os
from collections.abc import Mapping
from typing import Any, BinaryIO


def read_at(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def after_id3(head: bytes) -> int:
    """Where a file's own bytes begin, given its first ten."""
    if head[:3] != b"ID3":
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))


class Part(io.RawIOBase):
    """A range as a file of its own. `corrections` replace bytes, by their places in the whole."""

    def __init__(
        self, file: BinaryIO, start: int, end: int, corrections: Mapping[int, int] | None = None
    ) -> None:
        self.end = end
        self._file = file
        self._start = start
        self._corrections = corrections or {}
        self._position = 0

    def is_followed(self) -> bool:
        return self.end < self._file.seek(0, os.SEEK_END)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.end - self._start)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        at = self._start + self._position
        content = bytearray(self._content(at, max(0, min(len(buffer), self.end - at))))
        for place, byte in self._corrections.items():
            if at <= place < at + len(content):
                content[place - at] = byte
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _content(self, at: int, count: int) -> bytes:
        return read_at(self._file, at, count)

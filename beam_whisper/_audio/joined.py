"""Finds the files that `cat` has joined, in formats where FFmpeg would read only the first."""

import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from beam_whisper._audio import riff
from beam_whisper._audio.part import Part, after_id3, read_at

_WAVE64 = bytes.fromhex("726966662e91cf11a5d628db04c10000")
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_CAF = b"caff\0\1\0\0"
_HEAD_BYTES = 24
_MAX_BLOCKS = 100_000
_HAS_BIT_3 = re.escape(bytes(byte for byte in range(256) if byte & 8))
# These formats do not say where they end. By their first four bytes: how a file of theirs begins.
_BEGINNINGS = {
    b".snd": rb"\.snd\0\0.{6}\0\0\0[\1-\x1b]\0",
    b"Crea": rb"Creative Voice File\x1a",
    b"FLV\1": rb"FLV\x01[\1\4\5]\0\0\0\x09\0{4}",
    b"NIST": rb"NIST_1A\n",
    b"TTA1": rb"TTA1[\1\2]\0.\0[\x08\x10\x18]\0",
    b"fLaC": rb"fLaC[\0\x80]\0\0\x22",
    # The block with the first samples of the first channel.
    b"wvpk": rb"wvpk.{5}\x04\0.{5}\0{4}(?!\0{4}).{5}[%s]" % _HAS_BIT_3,
    b"\xb7\xd8\0 ": re.escape(bytes.fromhex("b7d800203749da11a64e0007e95ead8d")),  # WTV
}
_BEGINNING_BYTES = 32  # at most
_SEARCH_STEP = 2**20


def _mp4_box(head: bytes) -> int:
    size = int.from_bytes(head[:4], "big")
    return int.from_bytes(head[8:16], "big") if size == 1 else size


def _guid_block(head: bytes) -> int:
    return int.from_bytes(head[16:24], "little")


def _caf_chunk(head: bytes) -> int:
    return len(_CAF) if head.startswith(_CAF) else 12 + int.from_bytes(head[4:12], "big")


# Each format is a row of blocks. By its signature and that one's place: how long a block is.
_FORMATS: dict[tuple[bytes, int], Callable[[bytes], int]] = {
    (b"ftyp", 4): _mp4_box,
    (_WAVE64, 0): _guid_block,
    (_ASF, 0): _guid_block,
    (_CAF, 0): _caf_chunk,
}


def parts(file: BinaryIO) -> Iterator[BinaryIO]:
    """Read each before asking for the next, which then costs no second pass over the file."""
    size, start = file.seek(0, os.SEEK_END), 0
    own = after_id3(read_at(file, 0, 10))
    head = read_at(file, own, 4096)
    pattern = _BEGINNINGS.get(head[:4])
    if not (first := pattern and re.search(pattern, head, re.DOTALL)):
        yield from stated_parts(file)
        return
    own += first.start()
    while start < size:
        part = _UpToTheNext(file, start, size, first.re, own)
        if head.startswith(b"wvpk"):  # FFmpeg must find its tags at its end, or calls them damage
            part.search_on()
        yield cast(BinaryIO, part)
        start = own = part.search_on()


def stated_parts(file: BinaryIO) -> list[BinaryIO]:
    """Those that headers show, with no search. Mostly just the file itself."""
    size = file.seek(0, os.SEEK_END)
    head = read_at(file, 0, _HEAD_BYTES)
    if not (signature := next((each for each in _FORMATS if head.startswith(*each)), None)):
        return riff.parts(file)
    starts, at = [0], 0
    for _ in range(_MAX_BLOCKS):
        length = _FORMATS[signature](head)
        if not 0 < length < size - at:  # the last block, which may not state its length
            break
        at += length
        head = read_at(file, at, _HEAD_BYTES)
        if head.startswith(*signature):
            starts.append(at)
    ranges = zip(starts, [*starts[1:], size], strict=True)
    return [cast(BinaryIO, Part(file, *each)) for each in ranges] if starts[1:] else [file]


class _UpToTheNext(Part):
    """Ends where a read comes across a file's beginning, after its own at `own`."""

    def __init__(
        self, file: BinaryIO, start: int, end: int, beginning: re.Pattern[bytes], own: int
    ) -> None:
        super().__init__(file, start, end)
        self._beginning = beginning
        self._own = own
        self._reached = start  # by the last read
        self._tail = b""  # of that read, since a beginning may lie across two

    def is_followed(self) -> bool:
        self._reached, self._tail = self._own, b""
        self.search_on()
        return super().is_followed()

    def search_on(self) -> int:
        """Gives the end."""
        while self._reached < self.end and self._content(self._reached, _SEARCH_STEP):
            pass
        return self.end

    def _content(self, at: int, count: int) -> bytes:
        content = super()._content(at, count)
        seen = (self._tail if at == self._reached else b"") + content
        self._reached, self._tail = at + len(content), seen[-_BEGINNING_BYTES:]
        seen_at = self._reached - len(seen)
        if found := self._beginning.search(seen, max(0, self._own + 1 - seen_at)):
            self.end = min(self.end, seen_at + found.start())
        return content[: max(0, self.end - at)]

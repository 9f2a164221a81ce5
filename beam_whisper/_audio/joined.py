"""Finds the files that `cat` has joined, in formats where FFmpeg would read only the first."""

import os
from collections.abc import Callable
from typing import BinaryIO, cast

from beam_whisper._audio import riff

_WAVE64 = bytes.fromhex("726966662e91cf11a5d628db04c10000")
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_CAF = b"caff\0\1\0\0"
_HEAD_BYTES = 24
_MAX_BLOCKS = 100_000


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


def parts(file: BinaryIO) -> list[BinaryIO]:
    """Mostly just the file itself."""
    size = file.seek(0, os.SEEK_END)
    head = riff.read_at(file, 0, _HEAD_BYTES)
    if not (signature := next((each for each in _FORMATS if head.startswith(*each)), None)):
        return riff.parts(file)
    starts, at = [0], 0
    for _ in range(_MAX_BLOCKS):
        length = _FORMATS[signature](head)
        if not 0 < length < size - at:  # the last block, which may not state its length
            break
        at += length
        head = riff.read_at(file, at, _HEAD_BYTES)
        if head.startswith(*signature):
            starts.append(at)
    ranges = zip(starts, [*starts[1:], size], strict=True)
    return [cast(BinaryIO, riff.Part(file, *each, {})) for each in ranges] if starts[1:] else [file]

"""Finds all the audio in a WAV or AIFF file, whatever its header says.

A recorder that is killed leaves a header that states too little, and `cat` leaves several headers.
FFmpeg stops without an error where the first header says that the audio ends.
"""

import os
import re
from typing import BinaryIO, Literal, NamedTuple, cast

from beam_whisper._audio.part import Part, read_at

_Order = Literal["little", "big"]
_FORMATS: dict[bytes, tuple[_Order, bytes]] = {  # the byte order, and the chunk with the samples
    b"RIFF": ("little", b"data"),
    b"RF64": ("little", b"data"),
    b"RIFX": ("big", b"data"),
    b"FORM": ("big", b"SSND"),
}
_HEADER = re.compile(rb"(?:RIF[FX]|RF64)....WAVE|FORM....AIF[FC]", re.DOTALL)
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # which taggers append to any kind of file
_RF64_DATA_SIZE = 28  # its place: the data chunk's own field has only 32 bits
_MAX_CHUNKS = 1000
_SLACK_BYTES = 128  # writers miscount padding
# How far to look for a joined file when sizes are wrong. It is paid for each span of a remote file.
_SEARCH_BYTES, _SEARCH_STEP = 2**23, 2**20


class _Data(NamedTuple):
    start: int
    size: int  # as stated
    size_field: range
    order: _Order


def parts(file: BinaryIO) -> list[BinaryIO]:
    """The files that were joined in this one, each with a true header. Mostly just itself."""
    size = file.seek(0, os.SEEK_END)
    found: list[BinaryIO] = []
    start = 0
    while data := _find_data(file, start):
        end = _end_of_chunks(file, data.start + data.size, size, data.order)
        corrections = {}
        if end is None:
            end = _next_header(file, data.start, size)
            if data.start + data.size < end:
                width = len(data.size_field)
                stated = min(end - data.start, 2 ** (8 * width) - 1).to_bytes(width, data.order)
                corrections = dict(zip(data.size_field, stated, strict=True))
        if (start, end) == (0, size) and not corrections:
            break
        found.append(cast(BinaryIO, Part(file, start, end, corrections)))
        start = end
    return found or [file]


def _find_data(file: BinaryIO, start: int) -> _Data | None:
    head = read_at(file, start, 12)
    if not _HEADER.match(head):
        return None
    order, name = _FORMATS[head[:4]]
    at = start + 12
    for _ in range(_MAX_CHUNKS):
        chunk = read_at(file, at, 8)
        if len(chunk) < 8:
            break
        if chunk[:4] == name:
            wide = range(start + _RF64_DATA_SIZE, start + _RF64_DATA_SIZE + 8)
            field = wide if head[:4] == b"RF64" else range(at + 4, at + 8)
            size = int.from_bytes(read_at(file, field.start, len(field)), order)
            return _Data(at + 8, size, field, order)
        at += 8 + (int.from_bytes(chunk[4:], order) + 1) // 2 * 2
    return None


def _end_of_chunks(file: BinaryIO, at: int, size: int, order: _Order) -> int | None:
    """Where this file ends, if only metadata follows `at`. None if samples do, or it is cut."""
    for _ in range(_MAX_CHUNKS):
        if at > size:
            return None
        head = read_at(file, at, 13)
        if head[:1] == b"\0":  # pads a chunk of odd size, though some writers leave it out
            at, head = at + 1, head[1:]
        if _HEADER.match(head):
            return at
        length = 8 + int.from_bytes(head[4:8], order)
        if _CHUNK_NAME.match(head) and at + length <= size:
            at += length
        elif head.startswith(_TAGS) or size - at <= _SLACK_BYTES:
            return _next_header(file, at, size)
        else:
            return None
    return None


def _next_header(file: BinaryIO, start: int, size: int) -> int:
    """Where the next joined file begins, or else this one's size."""
    for at in range(start, min(size, start + _SEARCH_BYTES), _SEARCH_STEP):
        block = read_at(file, at, _SEARCH_STEP + 12)
        if (b"WAVE" in block or b"AIF" in block) and (header := _HEADER.search(block)):
            return at + header.start()
    return size

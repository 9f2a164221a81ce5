"""Tells a cut file from its own bookkeeping, in formats where FFmpeg reads it without a word."""

import os
from typing import BinaryIO, Literal

from beam_whisper._audio.part import after_id3, read_at

_UNKNOWN_SIZE = 0x7FFF0000  # programs that write to a pipe put about this, or more
_SLACK_BYTES = 128  # writers miscount headers and padding
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MAX_OGG_PAGE = 65_307
_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {
    b"RIFF": "little",
    b"RIFX": "big",
    b"FORM": "big",
}


def is_cut_short(file: BinaryIO) -> bool:
    size = file.seek(0, os.SEEK_END)
    head = read_at(file, 0, 10)
    if order := _BYTE_ORDERS.get(head[:4]):
        return size + _SLACK_BYTES < int.from_bytes(head[4:8], order) < _UNKNOWN_SIZE
    if head[:4] == b"OggS":
        return _last_page_is_partial(read_at(file, max(0, size - _MAX_OGG_PAGE), _MAX_OGG_PAGE))
    if head[:4] == _MATROSKA:
        return _matroska_bytes_promised(read_at(file, 0, 256)) > size
    return _mp3_bytes_promised(read_at(file, after_id3(head), 64)) * 0.99 > size


def _last_page_is_partial(tail: bytes) -> bool:
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27:
        return True
    return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _matroska_bytes_promised(head: bytes) -> int:
    field = head.partition(_SEGMENT)[2]
    width = 9 - field[0].bit_length() if field else 0  # its leading zeros give its length
    unknown = 2 ** (7 * width) - 1  # as a live recording leaves it
    size = int.from_bytes(field[:width], "big") & unknown
    return 0 if size == unknown else size


def _mp3_bytes_promised(frame: bytes) -> int:
    at = max(frame.find(b"Xing"), frame.find(b"Info"))
    counts_frames_and_bytes = 0 < at <= len(frame) - 16 and frame[at + 7] & 3 == 3
    if frame[:1] != b"\xff" or not counts_frames_and_bytes:
        return 0
    return int.from_bytes(frame[at + 12 : at + 16], "big")

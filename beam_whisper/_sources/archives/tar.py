"""Tar files, such as WebDataset's shards, plain or compressed."""

import os
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from beam_whisper._core.errors import RecordingError
from beam_whisper._sources.archives import compression
from beam_whisper._sources.archives.base import PART_BYTES, Archive, Item, check_size

_COMPRESSED_PARTS = 8  # at most, since each is reached by decompressing all that lies before it


class Tar(Archive):
    def __init__(self, file: BinaryIO, audio_column: str | None) -> None:
        self._stored, self._size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        codec = self._codec(file.read(tarfile.BLOCKSIZE))
        self._file = compression.decompressed(file, codec) if codec else file
        self._part_bytes = max(PART_BYTES, self._size // _COMPRESSED_PARTS + 1 if codec else 0)

    @staticmethod
    def _codec(head: bytes) -> str | None:
        """By content, since a download may be unpacked on its way and keep its name."""
        return None if head[257:262] == b"ustar" else compression.codec_of(head)

    def _items(self) -> Iterator[Item | RecordingError]:
        """`tarfile`'s own loop keeps every header, and takes a bad one for the end."""
        position, closed, damaged = 0, False, False
        while block := self._block_at(position):
            following = position + tarfile.BLOCKSIZE
            if not any(block):  # the mark of the end, though another tar may be joined on
                closed = True
            else:
                try:
                    tar, header = self._header_at(position)
                except tarfile.TarError:
                    if not damaged:
                        message = f"The tar file has no readable header at byte {position:,}."
                        yield RecordingError("damaged", message)
                    damaged = True
                else:
                    following, closed, damaged = max(following, tar.offset), False, False
                    if not header.isdir():
                        part = self._stored.tell() // self._part_bytes
                        yield Item(header.name, position, part, header.size)
            position = following
        if not (closed or damaged):
            yield RecordingError("damaged", f"The tar file is cut off, after {self._size:,} bytes.")

    def _read(self, position: int) -> bytes:
        tar, header = self._header_at(position)
        check_size(header.size)
        if not (member := header.isreg() and tar.extractfile(header)):
            raise RecordingError("unreadable", "It is a link or a device, not a file.")
        return member.read()

    def _block_at(self, position: int) -> bytes:
        self._file.seek(position)
        return self._file.read(tarfile.BLOCKSIZE)

    def _header_at(self, position: int) -> tuple[tarfile.TarFile, tarfile.TarInfo]:
        self._file.seek(position)
        tar = tarfile.TarFile(fileobj=self._file)
        if not (header := tar.next()):
            raise tarfile.ReadError("there is no member here")
        return tar, header


class BrotliTar(Tar):
    @staticmethod
    def _codec(head: bytes) -> str:
        return "brotli"  # which has no signature

"""Parquet files with a column of audio, as Hugging Face's `datasets` writes them."""

import bisect
import itertools
import json
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow
import pyarrow.parquet

from beam_whisper._audio import samples
from beam_whisper._core.errors import RecordingError
from beam_whisper._sources.archives.base import PART_BYTES, Archive, Item, check_size
from beam_whisper._sources.cells import BINARY, holds_samples, parquet_rows, parts_of, plain_columns
from beam_whisper.transcript import Audio

_BUFFER_BYTES = 2**22
_RATE = "sampling_rate"
_SAMPLES = ("array", "audio", "samples", "speech", "waveform")  # as a column beside one of rates
_WAV_FLOATS = 3  # the coding's number in a header


class Parquet(Archive):
    """A part is whole row groups: a row is reached only through those before it in its group."""

    def __init__(self, file: BinaryIO, audio_column: str | None) -> None:
        self._table = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self._column = _audio_column(self._table.schema_arrow, audio_column)
        self._is_flat = _is_flat(self._table.schema_arrow, self._column)
        self._groups = [
            self._table.metadata.row_group(group) for group in range(self._table.num_row_groups)
        ]
        self._starts = list(itertools.accumulate((g.num_rows for g in self._groups), initial=0))
        self._cursor: Iterator[Any] = iter(())
        self._next = -1  # the row that the cursor gives next

    @staticmethod
    def read_ahead(size: int) -> int:
        return 2**13  # Arrow asks for all that it needs at once

    def _items(self) -> Iterator[Item | RecordingError]:
        schema = self._table.schema_arrow
        columns = [name for name in plain_columns(schema) if name != self._column]
        if "path" in parts_of(schema.field(self._column).type):
            columns.append(f"{self._column}.path")
        offsets = itertools.accumulate((g.total_byte_size for g in self._groups), initial=0)
        for group, (first, offset) in enumerate(zip(self._starts[:-1], offsets, strict=False)):
            part, size = offset // PART_BYTES, self._row_bytes(group)
            try:
                for row, cells in enumerate(parquet_rows(self._table, group, columns), first):
                    name = (cells.pop(self._column, None) or {}).get("path")
                    yield Item(name or str(row), row, part, size, cells)
            except (pyarrow.ArrowException, OSError) as error:
                yield RecordingError("damaged", f"Row group {group} cannot be read: {error}")

    def _read(self, position: int) -> bytes:
        group = bisect.bisect_right(self._starts, position) - 1
        if not self._starts[group] < self._next <= position:
            check_size(self._row_bytes(group))
            self._next = self._starts[group]
            columns = [self._column, _RATE] if self._is_flat else [self._column]
            self._cursor = self._table.iter_batches(1, [group], columns, use_threads=False)
        row = next(itertools.islice(self._cursor, position - self._next, None), None)
        if row is None:
            raise RecordingError("damaged", "A row before it in its row group cannot be read.")
        self._next = position + 1
        cell = row[self._column][0]
        if (content := _wav(cell, row[_RATE][0]) if self._is_flat else _as_file(cell)) is None:
            message = "The row holds no audio. A table of paths goes after --manifest."
            raise RecordingError("no_audio", message)
        check_size(len(content))
        return content

    def _row_bytes(self, group: int) -> int:
        return self._groups[group].total_byte_size // max(self._groups[group].num_rows, 1)


def _as_file(cell: pyarrow.Scalar) -> bytes | None:
    parts = parts_of(cell.type)
    if not (parts and cell.is_valid):
        return cell.as_py()
    if parts.get("bytes") in BINARY and cell["bytes"].is_valid:
        return cell["bytes"].as_py()
    return _wav(cell["array"], cell[_RATE]) if holds_samples(cell.type) else None


def _wav(array: pyarrow.Scalar, sampling_rate: pyarrow.Scalar) -> bytes | None:
    """A row is known by these bytes, so they must never vary. libsndfile would add the time."""
    if not array.is_valid:
        return None
    rate = sampling_rate.as_py()
    if not (isinstance(rate, int | float) and 1 <= rate < 2**23):
        raise RecordingError("bad_sample_rate", f"The row's {_RATE} is {rate!r}.")
    values = array.values.to_numpy(zero_copy_only=False)
    if values.dtype == object:  # a list for each channel, or for each frame
        values = list(values)
    chunks = [each.samples for each in samples.chunks(Audio(samples=values), lambda *_: None)]
    frames = np.concatenate(chunks or [np.zeros((0, 1))], dtype="<f4")
    channels = frames.shape[1]
    coding = (_WAV_FLOATS, channels, round(rate), round(rate) * channels * 4, channels * 4, 32)
    header = (b"RIFF", 36 + frames.nbytes, b"WAVEfmt ", 16, *coding, b"data", frames.nbytes)
    return struct.pack("<4sI8sIHHIIHH4sI", *header) + frames.tobytes()


def _audio_column(schema: pyarrow.Schema, wanted: str | None) -> str:
    able = [
        field.name
        for field in schema
        if parts_of(field.type).get("bytes", field.type) in BINARY
        or holds_samples(field.type)
        or (field.name in (*_SAMPLES, wanted) and _is_flat(schema, field.name))
    ]
    if wanted in able:
        return str(wanted)
    if not able:
        problem = (
            "No column holds audio files, or an array with its sampling_rate. "
            "A table of paths goes after --manifest."
        )
    elif wanted:
        problem = f"There is no column of audio named {wanted!r}. Try {_either(able)}."
    elif len(likely := [name for name in able if name not in _other_media(schema)] or able) == 1:
        return likely[0]
    else:
        problem = f"The audio could be in {_either(likely)}. Choose with --audio_column."
    raise RecordingError("no_audio_column", problem)


def _is_flat(schema: pyarrow.Schema, column: str) -> bool:
    """Whether it has lists of samples, and the rates are a column of their own."""
    kind = schema.field(column).type
    return _RATE in schema.names and kind.num_fields == 1 and not parts_of(kind)


def _other_media(schema: pyarrow.Schema) -> set[str]:
    """`datasets` stores pictures as it does audio, and notes which is which."""
    note = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = note.get("info", {}).get("features", {})
    return {
        name
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") in ("Image", "Pdf")
    }


def _either(names: list[str]) -> str:
    return " or ".join(map(repr, names))

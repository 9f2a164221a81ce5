"""The typed cells of Parquet files and workbooks, as values that JSON can hold."""

import datetime
import math
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.parquet

BINARY = (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())
_ROWS_AT_ONCE = 1024


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value if isinstance(value, str | int | None) else str(value)


def plain_columns(schema: pyarrow.Schema) -> list[str]:
    """All but those that hold files or samples, and the index that pandas adds."""
    return [
        field.name
        for field in schema
        if not (_holds_bytes(field.type) or holds_samples(field.type))
        and not field.name.startswith("__index_level_")
    ]


def holds_samples(kind: pyarrow.DataType) -> bool:
    """Decoded audio, as `datasets` hands it to a program that may then save it."""
    return parts_of(kind).keys() >= {"array", "sampling_rate"}


def parts_of(kind: pyarrow.DataType) -> dict[str, pyarrow.DataType]:
    return {field.name: field.type for field in kind} if pyarrow.types.is_struct(kind) else {}


def parquet_rows(
    table: pyarrow.parquet.ParquetFile, group: int, columns: list[str]
) -> Iterator[dict[str, Any]]:
    for batch in table.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False):
        yield from plain(batch.to_pylist())


def _holds_bytes(kind: pyarrow.DataType) -> bool:
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return kind in BINARY or any(map(_holds_bytes, inner))

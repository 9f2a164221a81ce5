"""Reads reference texts, and finds the recording that each belongs to."""

import collections
import io
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from beam_whisper._core import ids, storage
from beam_whisper._core.errors import UsageError
from beam_whisper._core.languages import language_code
from beam_whisper._core.record import Record
from beam_whisper._sources.lines import read_lines
from beam_whisper._sources.manifests import span
from beam_whisper._sources.rows import Row, column_key, read_rows
from beam_whisper._store.output import Output
from beam_whisper._store.reading import Scan

_TEXT_COLUMNS = ("text", "reference", "transcript", "transcription", "sentence")
_COLUMNS_SHOWN = 20


class Reference(NamedTuple):
    names: tuple[str, ...]  # by which its recording may be known, the surest first
    text: str
    language: str | None


def in_column(record: Record, column: str) -> str | None:
    """From its metadata. None if the cell is blank, as a corpus leaves what it has no text for."""
    cells = {column_key(name): value for name, value in record["metadata"].items()}
    value = record["metadata"].get(column, cells.get(column_key(column)))
    return str(value).strip() or None if isinstance(value, str | int | float) else None


def check_column(found: Iterable[Record], column: str) -> None:
    able: set[str] = set()
    for record in found:
        if in_column(record, column):
            return
        able.update(name for name, value in record["metadata"].items() if isinstance(value, str))
    advice = (
        f"They have {', '.join(map(repr, sorted(able)[:_COLUMNS_SHOWN]))}."
        if able
        else "If shards have texts, run transcribe on them again, which only adds their metadata."
    )
    raise UsageError(f"No record has a text in a metadata column named {column!r}. {advice}")


def from_metadata(scan: Scan, column: str) -> Iterator[tuple[Record, Reference]]:
    check_column(scan.quickly(), column)
    for record in scan.quickly():
        if text := in_column(record, column):
            yield record, Reference((record["id"],), text, None)


def from_table(
    path: str, column: str | None, finder: "Finder", missing: list[str]
) -> Iterator[tuple[Record, Reference]]:
    """Adds to `missing` the name of each reference that has no transcript."""
    for reference in read(path, column):
        if record := finder.record_of(reference):
            yield record, reference
        else:
            missing.append(reference.names[0])


def read(path: str, column: str | None = None) -> Iterator[Reference]:
    columns = (column_key(column),) if column else _TEXT_COLUMNS
    if not storage.stat(path):
        raise UsageError(f"--references {path} is not a file.")
    with storage.open_file(path) as file:
        for row in read_rows(file, path, key="id"):
            try:
                yield _reference(row, storage.parent(path), columns)
            except ValueError as error:
                raise UsageError(f"{path}, line {row.line}: {str(error).rstrip('.')}.") from None


def _reference(row: Row, folder: str, columns: tuple[str, ...]) -> Reference:
    if row.problem:
        raise ValueError(row.problem)
    cells = {column_key(name): value for name, value in row.cells.items()}
    column = next((name for name in columns if name in cells), None)
    if column is None:
        raise ValueError(f"it needs a column named {columns[0]} beside the id or path")
    text = str(cells[column] or "")
    if text.endswith(".txt") and (content := storage.read(posixpath.join(folder, text))):
        text = " ".join(line for _, line in read_lines(io.BytesIO(content), text))
    # A backslash is Windows' separator, or in an id the escape of a byte that is not UTF-8.
    paths = (row.path.replace("\\", "/"), row.path, ids.in_latin_1(row.path))
    names = tuple(dict.fromkeys(path.removeprefix("./") for path in paths))
    offset, duration = span(cells.get("offset"), cells.get("duration"))
    if offset is not None:
        names = tuple(ids.with_span(name, offset, duration) for name in names)
    if cells.get("id"):
        names = (str(cells["id"]), *names)
    language = cells.get("language") or "auto"
    return Reference(names, text, None if language == "auto" else language_code(str(language)))


class Finder:
    """References name recordings loosely: with more folders than the id, fewer, or no extension."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._stems = {listed.stem for listed in output.list_records("")}
        self._by_name = collections.defaultdict(list)
        for stem in self._stems:
            for form in {stem, posixpath.splitext(stem)[0]}:
                self._by_name[posixpath.basename(form)].append((form, stem))

    def __len__(self) -> int:
        return len(self._stems)

    def record_of(self, reference: Reference) -> Record | None:
        stem = self.stem_of(reference)
        return self._output.sound_record(stem) if stem else None

    def stem_of(self, reference: Reference) -> str | None:
        for name in reference.names:
            if ids.file_stem(name) in self._stems:
                return ids.file_stem(name)
            fitting = sorted(
                stem
                for form, stem in self._by_name.get(posixpath.basename(name), ())
                if f"/{form}".endswith(f"/{name}") or name.endswith(f"/{form}")
            )
            if len(fitting) > 1:
                raise UsageError(
                    f"The reference {name} fits {fitting[0]} and {fitting[1]}. Use ids."
                )
            if fitting:
                return fitting[0]
        return None

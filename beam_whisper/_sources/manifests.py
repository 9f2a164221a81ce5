"""What a manifest's rows mean: which file, which span, which id, and the rest as metadata."""

import itertools
import math
import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from beam_whisper._core import ids, storage
from beam_whisper._core.errors import UsageError
from beam_whisper._core.ids import printable
from beam_whisper._core.settings import PER_RECORDING, parsed
from beam_whisper._core.work import Work
from beam_whisper._sources.place import Found, Place
from beam_whisper._sources.rows import SPILLED, Row, column_key, read_rows
from beam_whisper.transcript import Audio, Failure

_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")


def accepts(place: Place) -> bool:
    return place.is_manifest


def read(place: Place) -> Iterator[Found]:
    manifest = place.path
    with storage.open_file(manifest) as file:
        for row in read_rows(file, manifest):
            try:
                yield Work(_audio(row, storage.parent(manifest), place.root), position=row.line)
            except ValueError as error:
                line = f"{printable(posixpath.basename(manifest))}, line {row.line}"
                message = f"{line}: {str(error).rstrip('.')}."
                name, source = row.path or line, printable(manifest)
                metadata = without_prompt(row.cells, message)
                yield Failure(name, source, "bad_manifest_row", message, metadata=metadata)


def without_prompt(cells: dict[str, Any], message: str) -> dict[str, Any]:
    """A bad row's cells for its failure. A prompt often holds names, and is no metadata."""
    names = [name for name in cells if column_key(name) != "prompt"]
    if SPILLED in message:  # a comma in the prompt has pushed the rest of it into later columns
        names = list(itertools.takewhile(lambda name: column_key(name) != "prompt", cells))
    return {name: cells[name] for name in names}


def span(offset: Any, duration: Any) -> tuple[float | None, float | None]:
    """A duration alone, as NeMo writes on every row, describes the file and cuts nothing."""
    start = _seconds("offset", offset)
    return start, None if start is None else _seconds("duration", duration)


def _audio(row: Row, folder: str, root: str | None) -> Audio:
    if row.problem:
        raise ValueError(row.problem)
    metadata = dict(row.cells)
    names = {column_key(name): name for name in metadata}

    def take(column: str) -> Any:
        value = metadata.pop(names[column]) if column in names else None
        if isinstance(value, float) and value.is_integer():  # as pandas stores a column with gaps
            return int(value)
        return (value.strip() or None) if isinstance(value, str) else value

    source = _resolved(row.path, folder)
    name = ids.recording_id(source, root)
    given_duration = metadata.get(names.get("duration", ""))
    offset, duration = span(take("offset"), given_duration)
    if offset is not None:
        name = ids.with_span(name, offset, duration)
    if offset is not None or given_duration == "":
        take("duration")
    given_id = take("id")
    own = {setting: take(setting) for setting in PER_RECORDING}
    return Audio(
        source,
        id=name if given_id is None else str(given_id),
        offset=offset or 0.0,
        duration=duration,
        metadata=metadata,
        **{name: parsed(name, str(value)) for name, value in own.items() if value is not None},
    )


def _resolved(path: str, folder: str) -> str:
    if "\0" in path:
        raise ValueError("the path holds a NUL character")
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    if path.lower().startswith(("http://", "https://")):
        raise ValueError("web addresses cannot be read; use a local path or a bucket")
    if storage.is_remote(path):
        return path
    if re.match(r"[A-Za-z]:[\\/]", path):
        raise ValueError(f"{path} is on a Windows drive; give it relative to the manifest")
    if ("\\" in path or not path.isascii()) and not os.path.lexists(os.path.join(folder, path)):
        # A name that is not UTF-8 on the disk, as a listing or an id gives it. Or Windows' slashes.
        raw = ids.on_disk(os.path.join(folder, ids.in_latin_1(path)))
        path = raw if os.path.lexists(raw) else path.replace("\\", "/")
    if storage.is_remote(folder) and not path.startswith("/"):
        scheme, _, rest = folder.partition("://")
        bucket, _, name = rest.partition("/")
        return f"{scheme}://{bucket}{posixpath.normpath(posixpath.join('/', name, path))}"
    return storage.absolute(os.path.join(folder, os.path.expanduser(path)))


def _seconds(column: str, value: Any) -> float | None:
    text = "" if value is None else str(value).strip()
    if not text:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UsageError(f"the {column} {text} is ambiguous; write a point and no thousands mark")
    text = text.replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
        raise ValueError(f"the {column} {value!r} is not a number of seconds")
    return float(text)

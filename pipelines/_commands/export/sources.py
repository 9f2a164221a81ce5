"""Opens the audio that records were made from. In any other, their times would mean nothing."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from beam_whisper._core import storage
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._sources import archives
from pipelines._commands.export.destination import Destination

_CHANGED = "has changed since it was transcribed, or is gone."


def opened(
    found: Iterable[Record], audio_column: str | None, destination: Destination
) -> Iterator[tuple[Record, BinaryIO]]:
    """Those whose audio cannot be had are refused. An archive's members come in its own order."""
    holding = functools.lru_cache(1)(archives.holding)  # a folder's members follow each other
    by_archive = itertools.groupby(found, lambda r: holding(f"{storage.parent(r['source'])}/"))
    for archive, group in by_archive:
        if archive:
            yield from _members(archive, group, audio_column, destination)
        else:
            yield from _files(group, destination)


def _files(found: Iterable[Record], destination: Destination) -> Iterator[tuple[Record, BinaryIO]]:
    for record in found:
        with contextlib.ExitStack() as stack:
            try:
                entry = storage.stat(record["source"])
                if entry and storage.fingerprint(entry) == record["fingerprint"]:
                    yield record, stack.enter_context(storage.open_file(entry.path))
                else:
                    destination.refused.append(f"{record['source']} {_CHANGED}")
            except OSError as error:
                destination.refused.append(f"{record['source']} cannot be read: {error}")


def _members(
    path: str, found: Iterable[Record], audio_column: str | None, destination: Destination
) -> Iterator[tuple[Record, BinaryIO]]:
    wanted: dict[tuple[str, str], list[Record]] = {}
    for record in found:
        wanted.setdefault((record["source"], record["fingerprint"]), []).append(record)
    names = {name for name, _ in wanted}
    try:
        with archives.opened(path, audio_column) as (archive, _):
            for item in archive.named_items():
                if not isinstance(item, RecordingError) and f"{path}/{item.name}" in names:
                    content = archive.content(item.position)
                    key = f"{path}/{item.name}", storage.fingerprint_of(content)
                    yield from ((record, io.BytesIO(content)) for record in wanted.pop(key, ()))
    except (OSError, RecordingError) as error:
        if wanted:  # damage after the last of them was the run's to report
            destination.refused.append(f"{path}: {error}")
    else:
        destination.refused += [f"{name} {_CHANGED}" for name, _ in wanted]

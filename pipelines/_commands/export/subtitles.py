"""Subtitles and texts, in a folder or beside each source under the name that players load."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from beam_whisper import _sinks
from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.record import Record
from beam_whisper._core.work import WHOLE
from beam_whisper._store import exports
from beam_whisper._store.exports import Exported
from pipelines._commands.export.destination import Destination

_ROUGH = "with rough times. Transcribe again with --timestamps word, which only adds times"


def write(
    found: Iterable[Record], how: Exported, folder: str | None, destination: Destination
) -> None:
    """With no folder, beside the sources."""
    kind = how.format
    spoken = _with_speech(found, kind, destination)
    files: Iterable[tuple[str, list[Record]]]
    if folder:
        files = ((storage.join(folder, f"{ids.file_stem(r['id'])}.{kind}"), [r]) for r in spoken)
    else:
        files = _beside_sources(spoken, kind, destination)
    for path, parts in files:
        stems = {part["id"]: ids.file_stem(part["id"]) for part in parts}
        made = replace(how, recordings=stems, is_beside_source=not folder)
        destination.write(path, destination.exports.render(parts, made), made)


def _beside_sources(
    found: Iterable[Record], kind: str, destination: Destination
) -> Iterator[tuple[str, list[Record]]]:
    owners: dict[str, str] = {}
    spans: dict[str, list[Record]] = {}  # those of one file make one subtitle, so they wait
    for record in found:
        source, path = record["source"], exports.path_beside_source(record, kind)
        is_span = records.settings_of(record).span != WHOLE
        if not storage.stat(source):
            destination.refused.append(f"{source} is gone, or is inside an archive. Use --to.")
        elif path in owners and not (is_span and path in spans and owners[path] == source):
            destination.refused.append(f"{path} is for {owners[path]}, not for {record['id']}.")
        else:
            owners[path] = source
            if is_span:
                spans.setdefault(path, []).append(record)
            else:
                yield path, [record]
    yield from spans.items()


def _with_speech(found: Iterable[Record], kind: str, destination: Destination) -> Iterator[Record]:
    for record in found:
        if not record["segments"]:
            destination.notes["left out, with no text to write"] += 1
            continue
        if kind in _sinks.SUBTITLES and records.settings_of(record).timestamps == "window":
            destination.notes[_ROUGH] += 1
        yield record

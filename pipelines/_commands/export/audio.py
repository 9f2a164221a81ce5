"""A copy of each recording, with its redactions silenced."""

import tempfile
from collections.abc import Iterable, Iterator

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._core.settings import redacting_all
from beam_whisper._store import exports, silencing
from beam_whisper._store.exports import Exported
from beam_whisper._store.output import Output
from pipelines._commands.export import sources
from pipelines._commands.export.destination import Destination

_NOT_REDACTED = (
    "not redacted, and so copied with every word. To silence them, transcribe with --redact"
)


def write(
    found: Iterable[Record],
    output: Output,
    folder: str,
    audio_column: str | None,
    destination: Destination,
) -> None:
    due = _due(found, output, folder, destination)
    for record, source in sources.opened(due, audio_column, destination):
        path = _path(folder, record)
        try:
            with tempfile.TemporaryFile() as spool:
                silencing.copy(source, record, path, spool)
                destination.write(path, spool, _made(record))
        except (OSError, RecordingError) as error:
            destination.refused.append(f"{record['source']} cannot be copied: {error}")


def _due(
    found: Iterable[Record], output: Output, folder: str, destination: Destination
) -> Iterator[Record]:
    wanted = output.remembered.settings and output.remembered.settings.redact
    for record in found:
        path, own = _path(folder, record), records.settings_of(record).redact
        if redacting_all(own, wanted) != own:
            destination.refused.append(f"{record['id']} is not redacted yet. Run transcribe again.")
        elif path == record["source"]:
            destination.refused.append(f"{path} is the source itself. Choose another --to.")
        else:
            destination.notes.update([] if own else [_NOT_REDACTED])
            if destination.exports.has(path, _made(record)):
                destination.unchanged += 1
            else:
                yield record


def _path(folder: str, record: Record) -> str:
    return storage.join(folder, silencing.name_of_copy(ids.file_stem(record["id"])))


def _made(record: Record) -> Exported:
    return Exported.of(exports.SILENCED, [record["id"]], basis=silencing.basis(record))

"""Training manifests for NeMo and Lhotse: a line for each segment, which opens as it stands."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from beam_whisper._core import record as records
from beam_whisper._core import storage
from beam_whisper._core.errors import RecordingError, UsageError
from beam_whisper._core.record import Record
from beam_whisper._core.settings import redacting_all
from beam_whisper._core.units import spoken_duration
from beam_whisper._store import exports
from beam_whisper._store.exports import Exported
from beam_whisper._store.output import Output
from pipelines._cli.program import counted
from pipelines._commands.export import clips, sources
from pipelines._commands.export.clips import Utterance
from pipelines._commands.export.destination import Destination

_FILE_NAMES = {"lhotse": "cuts.jsonl.gz", "nemo": "manifest.jsonl"}
# Lhotse takes a dict with all the keys of one of these for an image, an array or a recording.
_LHOTSES_OWN = ({"width"}, {"array"}, {"shape"}, {"id", "sources", "sampling_rate"})


def path_for(typed: str, kind: str) -> str:
    """Takes the file, or a folder for it."""
    path = storage.location(typed)
    if typed.endswith("/") or os.path.isdir(path) or not os.path.splitext(path)[1]:
        return storage.join(path, _FILE_NAMES[kind])
    if kind == "lhotse" and not path.endswith((".jsonl", ".jsonl.gz")):
        raise UsageError("Lhotse reads a manifest by its name. End --to in .jsonl or .jsonl.gz.")
    return path


def write(
    found: Iterable[Record],
    output: Output,
    kind: str,
    path: str,
    audio_column: str | None,
    destination: Destination,
) -> str:
    """Returns what to say of it."""
    folder, lines_of = storage.parent(path), _nemo_lines if kind == "nemo" else _lhotse_cuts
    usable = _usable(found, output, destination)
    count, clip_count, seconds, names = 0, 0, 0.0, []
    with tempfile.TemporaryFile() as spool:
        with exports.packed(spool, path) as file:
            for record, source in sources.opened(usable, audio_column, destination):
                try:
                    utterances = clips.utterances(record, source, folder, destination)
                except (OSError, RecordingError) as error:
                    destination.refused.append(f"{record['source']} cannot be read: {error}")
                    continue
                file.writelines(map(records.encode, lines_of(record, utterances)))
                count += len(utterances)
                clip_count += sum(each.is_clip for each in utterances)
                seconds += sum(each.duration for each in utterances)
                names.append(record["id"])
        if not destination.write(path, spool, Exported.of(kind, names)):
            return "No manifest was written."
    said = f"{path} has {counted(count, 'segment')}, {spoken_duration(seconds)} of speech."
    if clip_count:
        said += (
            f"\n{counted(clip_count, 'clip')} under {exports.CLIPS_FOLDER}/ must stay beside it."
        )
    if clip_count and kind == "lhotse":
        said += (
            " Lhotse looks for clips from the working directory: start it in that folder, or "
            f"call cuts.with_recording_path_prefix({folder!r})."
        )
    return said


def _usable(found: Iterable[Record], output: Output, destination: Destination) -> Iterator[Record]:
    wanted = output.remembered.settings and output.remembered.settings.redact
    for record in found:
        made = records.settings_of(record)
        if redacting_all(made.redact, wanted) != made.redact:
            destination.refused.append(f"{record['id']} is not redacted yet. Run transcribe again.")
        elif record["segments"]:
            yield record
        else:
            destination.notes["left out, with no segment that passed"] += 1


def _nemo_lines(record: Record, utterances: list[Utterance]) -> Iterator[dict[str, Any]]:
    for utterance in utterances:
        segment = utterance.segment
        line = {
            "audio_filepath": utterance.path,
            "offset": utterance.offset,
            "duration": utterance.duration,
            "text": segment["text"],
            "lang": segment.get("language") or record["language"],
            "speaker": segment.get("speaker"),
            "channel": segment.get("channel"),
            "avg_logprob": segment.get("avg_logprob"),
            "recording_id": record["id"],
            "source_start": segment["start"],
            "metadata": _metadata(record) or None,  # NeMo may hand the line to Lhotse
        }
        yield {name: value for name, value in line.items() if value is not None}


def _lhotse_cuts(record: Record, utterances: list[Utterance]) -> Iterator[dict[str, Any]]:
    for number, utterance in enumerate(utterances):
        segment, name = utterance.segment, f"{record['id']}-{number:05}"
        recording = {
            "id": utterance.path if utterance.is_clip else record["id"],
            "sources": [{"type": "file", "channels": [0], "source": utterance.path}],
            "sampling_rate": utterance.rate,
            "num_samples": utterance.frames,
            "duration": utterance.frames / utterance.rate,
            "channel_ids": [0],
        }
        supervision = {
            "id": name,
            "recording_id": recording["id"],
            "start": 0.0,
            "duration": utterance.duration,
            "channel": 0,
            "text": segment["text"],
            "language": segment.get("language") or record["language"],
            # S1 of one recording is not S1 of the next.
            "speaker": segment.get("speaker") and f"{record['id']}-{segment['speaker']}",
            "custom": {
                "avg_logprob": segment.get("avg_logprob"),
                "source_id": record["id"],
                "source_start": segment["start"],
                "source_channel": segment.get("channel"),
                "metadata": _metadata(record),
            },
        }
        yield {
            "id": name,
            "start": utterance.offset,
            "duration": utterance.duration,
            "channel": 0,
            "supervisions": [supervision],
            "recording": recording,
            "type": "MonoCut",
        }


def _metadata(record: Record) -> dict[str, Any] | str:
    metadata = record["metadata"]
    is_mistaken = any(keys <= metadata.keys() for keys in _LHOTSES_OWN)
    return json.dumps(metadata, ensure_ascii=False) if is_mistaken else metadata

"""The audio of a manifest's lines: the source itself where that serves, and else a clip of it."""

import collections
import io
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
import soundfile

from beam_whisper._audio import containers, resampling
from beam_whisper._audio.messages import Order, track_named
from beam_whisper._audio.stream import Stream
from beam_whisper._core import ids, languages, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._store import exports, silencing
from beam_whisper._store.exports import Exported
from beam_whisper.transcript import Audio
from pipelines._commands.export.destination import Destination

# Both trainers read with libsndfile, which loses frames after a seek in MP3, and gaps in Ogg.
_SUFFIXES = {"FLAC": ".flac", "RF64": ".wav", "WAV": ".wav", "WAVEX": ".wav"}
_SAME_LENGTH_SECONDS = 0.005
_NAME_LENGTH = 60  # NeMo does not resolve a relative path of 255 characters or more


class Utterance(NamedTuple):
    """A segment, and where its speech is in a file of one channel."""

    segment: dict[str, Any]
    path: str  # a clip's is relative to the manifest
    rate: int
    frames: int  # of the whole file
    offset: float
    duration: float
    is_clip: bool


def utterances(
    record: Record, source: BinaryIO, folder: str, destination: Destination
) -> list[Utterance]:
    """One for each segment. Writes any clips below `folder`. Raises `RecordingError`."""
    try:
        if shape := _shape_if_it_serves(record, source):
            return list(_in_source(record, *shape))
        return _as_clips(record, source, folder, destination)
    except (av.FFmpegError, soundfile.LibsndfileError) as error:
        raise RecordingError("damaged", str(error)) from error


def _shape_if_it_serves(record: Record, source: BinaryIO) -> tuple[int, int] | None:
    """Its rate and frames, if a trainer finds in it just what was transcribed, at those times."""
    path, made = record["source"], records.settings_of(record)
    is_local_file = not storage.is_remote(path) and storage.stat(path)
    can_be_named = path == ids.printable(path) and ".tar/" not in path  # an archive, to Lhotse
    is_damaged = any(each["code"] in ("damaged", "truncated") for each in record["warnings"])
    if made.redact or is_damaged or not (is_local_file and can_be_named):
        return None
    try:
        with soundfile.SoundFile(source) as sound:
            rate, frames = sound.samplerate, sound.frames
            is_plain = path.lower().endswith(_SUFFIXES.get(sound.format, ()))
            if not (is_plain and sound.channels == 1 and sound.seekable()):
                return None
    except soundfile.LibsndfileError:
        return None
    # libsndfile stops early in files that were joined, or whose recorder was killed.
    stated = containers.header_duration(source, Order(Audio(path))) or 0
    seconds = max(stated, made.span_offset + record["duration"])
    return (rate, frames) if abs(frames / rate - seconds) < _SAME_LENGTH_SECONDS else None


def _in_source(record: Record, rate: int, frames: int) -> Iterator[Utterance]:
    offset = records.settings_of(record).span_offset
    last = frames * 1000 // rate / 1000
    for segment in record["segments"]:
        start, end = round(offset + segment["start"], 3), min(offset + segment["end"], last)
        if (duration := round(end - start, 3)) > 0:
            yield Utterance(segment, record["source"], rate, frames, start, duration, False)


def _as_clips(
    record: Record, source: BinaryIO, folder: str, destination: Destination
) -> list[Utterance]:
    basis, clips = silencing.basis(record), {}
    for segment in record["segments"]:
        start, end = segment["start"], min(segment["end"], record["duration"])
        if (frames := round((end - start) * SAMPLE_RATE)) > 0:
            name = _clip_name(record, segment)
            clips[name] = Utterance(
                segment, name, SAMPLE_RATE, frames, 0.0, frames / SAMPLE_RATE, True
            )

    def made(clip: Utterance) -> Exported:
        stretch = [clip.segment["start"], clip.segment["end"]]
        return Exported.of(exports.AUDIO, [record["id"]], basis=basis, stretch=stretch)

    has = destination.exports.has
    due = [clip for name, clip in clips.items() if not has(storage.join(folder, name), made(clip))]
    blocks = Stream(_order(record), source).blocks()
    for clip, samples in _cut(silencing.without_keyed_numbers(blocks, SAMPLE_RATE, record), due):
        if not destination.write(storage.join(folder, clip.path), _as_flac(samples), made(clip)):
            del clips[clip.path]
    return list(clips.values())


def _order(record: Record) -> Order:
    """For the span and the sound track that were transcribed."""
    made = records.settings_of(record)
    is_apart = any(segment.get("channel") is not None for segment in record["segments"])
    return Order(
        Audio(record["source"], offset=made.span_offset, duration=made.span_duration),
        channels="separate" if is_apart else "mix",
        track=track_named(made.value("audio_track")),
        language=languages.codes(made.value("language")),
    )


def _cut(
    blocks: Iterator[np.ndarray], clips: Iterable[Utterance]
) -> Iterator[tuple[Utterance, np.ndarray]]:
    """Holds only the clips that are under way, and decodes no further than the last."""
    waiting = collections.deque(sorted(clips, key=lambda clip: clip.segment["start"]))
    filling: list[tuple[Utterance, np.ndarray]] = []
    done = 0
    while waiting or filling:
        block = next(blocks, None)
        reached = np.inf if block is None else done + len(block)  # a record's length is rounded
        while waiting and _first_frame(waiting[0]) < reached:
            filling.append((clip := waiting.popleft(), np.zeros(clip.frames, np.float32)))
        if block is not None:
            for clip, samples in filling:
                at = _first_frame(clip) - done
                piece = _own_channel(block, clip)[max(at, 0) : at + clip.frames]
                samples[max(-at, 0) :][: len(piece)] = piece
            done += len(block)
        yield from (each for each in filling if _first_frame(each[0]) + each[0].frames <= reached)
        filling = [each for each in filling if _first_frame(each[0]) + each[0].frames > reached]


def _first_frame(clip: Utterance) -> int:
    return round(clip.segment["start"] * SAMPLE_RATE)


def _own_channel(block: np.ndarray, clip: Utterance) -> np.ndarray:
    channel = clip.segment.get("channel")
    if channel is None or channel >= block.shape[1]:  # a joined file may lose channels midway
        return resampling.mixed(block)
    return block[:, channel]


def _as_flac(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples / max(1, np.abs(samples).max()), SAMPLE_RATE, format="FLAC")
    return file.getvalue()


def _clip_name(record: Record, segment: dict[str, Any]) -> str:
    """The same for the same sound, so that the manifests in one folder share their clips."""
    made = records.settings_of(record)
    facts = [record["id"], record["fingerprint"], made.span, made.value("audio_track")]
    facts += [segment["start"], segment["end"], segment.get("channel")]
    # With no dots, no part of it can be taken for an archive.
    folder, name = (
        re.sub(r"[^A-Za-z0-9]+", "_", part)[-_NAME_LENGTH:]
        for part in posixpath.split(record["id"])
    )
    clip = f"{name}-{round(segment['start'] * 1000):08}-{ids.short_hash(json.dumps(facts))}.flac"
    return posixpath.join(exports.CLIPS_FOLDER, folder, clip)

"""Copies a recording's audio with its redactions silenced, a block at a time."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import av
import numpy as np
import soundfile
import soxr

from beam_whisper._audio import containers
from beam_whisper._audio.frames import Chunk
from beam_whisper._audio.messages import Order, track_named
from beam_whisper._core import ids, languages
from beam_whisper._core import record as records
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.record import Record
from beam_whisper._stages.redaction import keypad, times
from beam_whisper.transcript import Audio

# By suffix: the format, and its coding where the source's own cannot be kept.
_FORMATS = {
    "wav": ("WAV", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
    "ogg": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "aif": ("AIFF", "PCM_16"),
    "aiff": ("AIFF", "PCM_16"),
}
_KEPT_CODINGS = {"PCM_U8", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW", "OPUS"}
_WAV_BYTES = 2**32 - 2**20  # a WAV's header can count no more
# The warnings that mark speech whose words may be missing from the text.
_UNHEARD = {"speech_left_out", "no_text", "too_short", "token_limit", "repetition"}


def name_of_copy(name: str) -> str:
    """Video, and audio in a format that cannot be written, become FLAC."""
    return name if _suffix(name) in _FORMATS else f"{name}.flac"


def silences(record: Record) -> list[tuple[float, float]]:
    """In order and apart. Speech that got no words cannot have been searched, so it goes too."""
    transcript = records.to_transcript(record)
    found = list(transcript.redactions)
    if not record.get("checksum"):  # release 0.2 kept only the times of the words
        found = times.covering(found, transcript.segments, transcript.duration)
    unheard = [each for each in transcript.warnings if each.code in _UNHEARD]
    spans = [(each.start, each.end) for each in found]
    spans += [(each.start, each.end) for each in unheard if records.settings_of(record).redact]
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def basis(record: Record) -> str:
    """Changes when the record's copy has to."""
    silenced = [*silences(record), *(["tones"] if _hides_numbers(record) else [])]
    return f"{_audio_hash(record)} {ids.short_hash(json.dumps(silenced))}"


def without_keyed_numbers(
    blocks: Iterator[np.ndarray], rate: int, record: Record
) -> Iterator[np.ndarray]:
    return keypad.without_tones(blocks, rate) if _hides_numbers(record) else blocks


def is_same_audio(record: Record, old_basis: str) -> bool:
    return old_basis.startswith(_audio_hash(record))


def copy(source: BinaryIO, record: Record, name: str, target: BinaryIO) -> None:
    """The span and the sound track that were transcribed. Raises `RecordingError`."""
    made = records.settings_of(record)
    order = Order(
        Audio(record["source"], offset=made.span_offset),
        channels="separate",
        track=track_named(made.value("audio_track")),
        language=languages.codes(made.value("language")),
    )
    _write(source, order, record, name, target)


def silence_more(old_copy: BinaryIO, name: str, record: Record, target: BinaryIO) -> None:
    """After a later redaction, for which the source may be gone."""
    _write(old_copy, Order(Audio(name), channels="separate"), record, name, target)


def _write(source: BinaryIO, order: Order, record: Record, name: str, target: BinaryIO) -> None:
    kind, coding = _FORMATS[_suffix(name)]
    own_coding, own_rate = _coding(source)
    if own_coding in _KEPT_CODINGS and soundfile.check_format(kind, own_coding):
        coding = own_coding
    try:
        chunks = containers.read(source, order, lambda *problem: None)  # the record names these
        if (first := next(chunks, None)) is None:
            raise RecordingError("empty", "It holds no audio.")
        # Opus always decodes to 48 kHz, and notes the rate that it was made from.
        rate, channels = own_rate if own_coding == "OPUS" else first.rate, first.samples.shape[1]
        if kind == "WAV" and record["duration"] * rate * channels * 4 > _WAV_BYTES:
            kind = "RF64"
        blocks = _uniform(itertools.chain([first], chunks), rate, channels)
        blocks = without_keyed_numbers(blocks, rate, record)
        with soundfile.SoundFile(target, "w", rate, channels, coding, format=kind) as sound:
            for block in _silenced(blocks, rate, record):
                sound.write(block)
    except (av.FFmpegError, soundfile.LibsndfileError) as error:
        raise RecordingError("damaged", str(error)) from error


def _silenced(blocks: Iterable[np.ndarray], rate: int, record: Record) -> Iterator[np.ndarray]:
    """On every channel, since each may hear the others. It ends where the transcript does."""
    spans = np.array(silences(record)).reshape(-1, 2) * rate
    starts, ends = np.floor(spans[:, 0]).astype(int), np.ceil(spans[:, 1]).astype(int)
    done, total = 0, round((record["duration"] + 0.001) * rate)  # a duration is rounded
    if (length := records.settings_of(record).span[1]) is not None:
        total = round(length * rate)
    for block in blocks:
        block = block[: total - done].copy()
        for at in range(ends.searchsorted(done), starts.searchsorted(done + len(block))):
            block[max(starts[at] - done, 0) : ends[at] - done] = 0
        yield block
        done += len(block)
        if done >= total:
            return


def _uniform(chunks: Iterable[Chunk], rate: int, channels: int) -> Iterator[np.ndarray]:
    """A file that was joined from others may change its rate and channels midway."""
    for own_rate, group in itertools.groupby(chunks, lambda chunk: chunk.rate):
        blocks = (_with_channels(chunk.samples, channels) for chunk in group)
        if own_rate == rate:
            yield from blocks
            continue
        stream = soxr.ResampleStream(own_rate, rate, channels)
        yield from map(stream.resample_chunk, blocks)
        yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)


def _with_channels(samples: np.ndarray, channels: int) -> np.ndarray:
    if samples.shape[1] != channels:
        samples = samples.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    return np.ascontiguousarray(samples.clip(-1, 1))


def _coding(source: BinaryIO) -> tuple[str, int]:
    try:
        with soundfile.SoundFile(source) as sound:
            return sound.subtype, sound.samplerate
    except soundfile.LibsndfileError:
        return "", 0
    finally:
        source.seek(0)


def _hides_numbers(record: Record) -> bool:
    return "numbers" in (records.settings_of(record).redact or "").split(",")


def _audio_hash(record: Record) -> str:
    made = records.settings_of(record)
    return ids.short_hash(json.dumps([record["fingerprint"], made.span, made.value("audio_track")]))


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()

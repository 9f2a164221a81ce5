"""Opens a media file as itself and nothing else, and reads its samples at their own rate."""

import dataclasses
import functools
from collections.abc import Iterator
from math import inf
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, BinaryIO

import av
import soundfile

from beam_whisper._audio import joined, playback, resampling, tracks
from beam_whisper._audio.frames import DAMAGED, TRUNCATED, Chunk, Warn
from beam_whisper._audio.messages import Order
from beam_whisper._audio.part import Part
from beam_whisper._audio.truncation import is_cut_short
from beam_whisper._core.errors import RecordingError

# These formats name other files or URLs, or are text that FFmpeg would draw or execute.
_NOT_MEDIA = {"avisynth", "concat", "dash", "hls", "image2", "imf", "lavfi", "sdp", "tty", "vobsub"}
_OPEN_OPTIONS = {
    "protocol_whitelist": "none",
    "format_whitelist": ",".join(
        name for name in av.formats_available if not _NOT_MEDIA & set(name.split(","))
    ),
}
_SEARCH_FURTHER = {"probesize": str(2**28), "analyzeduration": str(600 * av.time_base)}
# Telephone systems write these with no header, so the suffix is all that names the coding.
_RAW_FOR_FFMPEG = {"g722", "g729", "gsm"}
_RAW_FOR_SOUNDFILE = {
    **dict.fromkeys(["mulaw", "pcmu", "ul", "ulaw"], ("ULAW", 8_000)),
    **dict.fromkeys(["al", "alaw", "pcma"], ("ALAW", 8_000)),
    **dict.fromkeys(["slin", "sln"], ("PCM_16", 8_000)),
    **{f"sln{khz}": ("PCM_16", khz * 1000) for khz in (12, 16, 24, 32, 48)},
    "sln44": ("PCM_16", 44_100),
    "vox": ("VOX_ADPCM", 8_000),
}
_HEADERS = (b"RIFF", b"RIFX", b".snd", b"FORM", b"NIST", b"OggS", b"fLaC", b"ID3")
_CANNOT_BE_OPENED = ("damaged", "no_audio", "not_audio")
_ONLY_TRACK = SimpleNamespace(language=None)
_BLOCK_FRAMES = 2**15


def header_duration(file: BinaryIO, order: Order) -> float | None:
    first, *later = joined.stated_parts(file)
    durations = [_part_duration(first, order), *(_length(part, order) for part in later)]
    return None if None in durations else sum(filter(None, durations))


def read(file: BinaryIO, order: Order, warn: Warn) -> Iterator[Chunk]:
    """Yields the audio from the order's offset on."""
    offset, before = order.audio.offset, None
    for part in joined.parts(file):
        if offset and before:
            offset = max(0, offset - _length(before, order))
        span = dataclasses.replace(order.audio, offset=offset)
        try:
            if not (offset and _ends_before(offset, part, order)):
                yield from _read_part(part, dataclasses.replace(order, audio=span), warn)
        except RecordingError as error:
            if not (before and error.reason in _CANNOT_BE_OPENED):
                raise
            warn(*DAMAGED)
        before = part
    if is_cut_short(part):
        warn(*TRUNCATED)


def _ends_before(offset: float, part: BinaryIO, order: Order) -> bool:
    """Never the last part, whose header may state too little."""
    return isinstance(part, Part) and 0 < _length(part, order) <= offset and part.is_followed()


def _length(part: BinaryIO, order: Order) -> float:
    """0 if it is not known."""
    try:
        return _part_duration(part, order) or 0
    except RecordingError:
        return 0


def _part_duration(file: BinaryIO, order: Order) -> float | None:
    with _open(file, order) as media:
        return _duration(media)


def _read_part(file: BinaryIO, order: Order, warn: Warn) -> Iterator[Chunk]:
    audio = order.audio
    with _open(file, order) as media:
        resampling.check_length(min((_duration(media) or 0) - audio.offset, audio.duration or inf))
        if isinstance(media, soundfile.SoundFile):
            tracks.named([_ONLY_TRACK], order.track)
            yield from _read_soundfile(media, audio.offset)
            return
        every = media.streams.audio
        named = tracks.named(every, order.track)
        track = tracks.best(named, order.language, functools.partial(playback.has_sound, media))
        if len(named) == 1:
            yield from playback.chunks(media, track, audio.offset, order.channels, warn)
            return
        warn("other_tracks", tracks.others_message(every, track))
        chosen = dataclasses.replace(order, track=every.index(track))
    yield from _read_part(file, chosen, warn)  # listening to the tracks has moved the container


def _read_soundfile(sound: soundfile.SoundFile, offset: float) -> Iterator[Chunk]:
    skip = min(round(offset * sound.samplerate), sound.frames)
    if sound.seekable():
        skip -= sound.seek(skip)
    while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
        if skip < len(block):
            yield Chunk(block[skip:], sound.samplerate)
        skip = max(0, skip - len(block))


def _open(file: BinaryIO, order: Order) -> Any:
    file.seek(0)
    head = file.read(8)
    file.seek(0)
    if not head:
        raise RecordingError("empty", "The file is empty.")
    suffix = (
        "" if head.startswith(_HEADERS) else PurePath(order.audio.path or "").suffix[1:].lower()
    )
    if head.startswith(b"RIFX"):  # FFmpeg takes big-endian WAV for little-endian: noise, no error
        return soundfile.SoundFile(file)
    if suffix in _RAW_FOR_SOUNDFILE:
        coding, rate = _RAW_FOR_SOUNDFILE[suffix]
        return soundfile.SoundFile(file, "r", rate, 1, coding, "LITTLE", "RAW")
    try:
        return _open_container(file, suffix if suffix in _RAW_FOR_FFMPEG else None)
    except av.FFmpegError as error:
        if head[4:] == b"ftyp":
            message = "The MP4 file has no usable index: it was cut off or never finished."
            raise RecordingError("damaged", message) from error
        message = "The file is not audio or video in any known format."
        raise RecordingError("not_audio", message) from error


def _open_container(file: BinaryIO, kind: str | None) -> Any:
    # Some formats do not list their tracks, so sound that starts late is not seen at first.
    for options in (_OPEN_OPTIONS, _OPEN_OPTIONS | _SEARCH_FURTHER):
        file.seek(0)
        container = av.open(
            file, mode="r", format=kind, container_options=dict(options), metadata_errors="ignore"
        )
        if container.streams.audio:
            return container
        container.close()
    raise RecordingError("no_audio", "The file has no sound track.")


def _duration(media: Any) -> float | None:
    if isinstance(media, soundfile.SoundFile):
        return media.frames / media.samplerate
    track = media.streams.audio[0]
    if track.duration:
        return float(track.duration * track.time_base)
    return media.duration / av.time_base if media.duration else None

"""What a worker process keeps for as long as it lives, and how elements become audio."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._core import storage
from beam_whisper._core.work import Work
from beam_whisper._server.config import ServerConfig
from beam_whisper._server.hardware import usable_cores
from beam_whisper._transcriber.transcriber import Transcriber
from beam_whisper.transcript import Audio

_BYTES_A_SECOND = 8_000  # 64 kbit/s: the streaming formats are the ones with no duration

_decoders = Decoders(storage.open_file, size=min(max(usable_cores(), 2), 8))
_transcribers: dict[tuple[Any, ...], Transcriber] = {}
_lock = threading.Lock()


def transcriber(config: ServerConfig) -> Transcriber:
    with _lock:
        key = _key(config)
        if key not in _transcribers:
            _transcribers[key] = Transcriber(config, _decoders)
        return _transcribers[key]


@contextlib.contextmanager
def closing(config: ServerConfig) -> Iterator[None]:
    """Stops the server at the end, if this process owns it. A later batch starts it afresh."""
    try:
        yield
    finally:
        with _lock:
            used = _transcribers.pop(_key(config), None)
        if used:
            used.client.close()


def _key(config: ServerConfig) -> tuple[Any, ...]:
    return config.identity(), config.request_timeout, config.progress


def as_work(element: Any) -> Work:
    work = element if isinstance(element, Work) else Work(as_audio(element))
    return replace(work, audio=with_id(work.audio))


def as_audio(element: Any) -> Audio:
    if isinstance(element, Work):
        return element.audio
    if isinstance(element, Audio):
        return element
    if isinstance(element, str | os.PathLike):
        return Audio(os.fspath(element))
    if isinstance(element, bytes | bytearray | memoryview):
        return Audio(data=bytes(element))
    if isinstance(path := getattr(element, "path", None), str):  # a FileMetadata from Beam's fileio
        return Audio(path)
    raise TypeError(
        "An element must be a path, a FileMetadata, bytes or an Audio, "
        f"not {type(element).__name__}. "
        "For (key, recording) pairs, wrap the handler in KeyedModelHandler."
    )


def with_id(audio: Audio) -> Audio:
    """Audio with no name is known by its content."""
    if audio.id or audio.path is not None:
        return audio
    content = audio.data if audio.data is not None else np.asarray(audio.samples).tobytes()
    return replace(audio, id=hashlib.sha256(content).hexdigest()[:16])


def bytes_in_memory(audio: Audio) -> int:
    return len(audio.data or b"") if audio.samples is None else np.asarray(audio.samples).nbytes


def seconds(element: Any) -> float:
    """The duration by the header, or a guess from the size. It only steers batching."""
    audio = as_audio(element)
    duration = _decoders.duration(audio)
    if duration is not None:
        return duration
    try:
        entry = storage.stat(audio.path) if audio.path else None
    except Exception:  # the cause is named when the recording is read
        entry = None
    return (entry.size if entry else bytes_in_memory(audio)) / _BYTES_A_SECOND

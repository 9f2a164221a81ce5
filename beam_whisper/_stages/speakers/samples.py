"""Reads the folder of the setting `voices`. Its prints are kept in memory, and nowhere else."""

import collections
import contextlib
import importlib.util
import json
import posixpath
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._audio.messages import Order
from beam_whisper._core import ids, pinned, storage
from beam_whisper._core.errors import RecordingError, UsageError
from beam_whisper._diarizer.local import LocalAnalyser
from beam_whisper._diarizer.people import People, Sample
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._sources.folders import MEDIA_EXTENSIONS
from beam_whisper.transcript import Audio

_SECONDS_READ = 120  # of each file


def people(voices: str, decoders: Decoders, analyse: Callable[[bytes], Pieces]) -> People:
    """Raises `UsageError`."""
    return People(
        {
            name: [Sample.of(path, _read(path, decoders), analyse) for path in paths]
            for name, paths in _paths(voices).items()
        }
    )


def check(voices: str, model: str | None) -> None:
    """Before any work. A launcher with no torch leaves the listening to the workers."""
    if not importlib.util.find_spec("torch"):
        _paths(voices)
        return
    with contextlib.closing(LocalAnalyser(model)) as analyser:
        people(voices, Decoders(storage.open_file, 1), analyser.analyse)


def _paths(voices: str) -> dict[str, list[str]]:
    folder, found = pinned.path_of(voices), collections.defaultdict(list)
    for file in json.loads(pinned.read(voices, pinned.listing)):
        stem, extension = posixpath.splitext(file)
        if extension[1:].lower() not in MEDIA_EXTENSIONS:
            continue
        name = unicodedata.normalize("NFC", ids.printable(stem.partition("/")[0]))
        name, path = " ".join(name.split()), storage.join(folder, file)
        if re.fullmatch(r"(S\d+)?", name):
            raise UsageError(f"Rename the voice sample {path}: S1, S2 and so on are for strangers.")
        found[name].append(path)
    if not found:
        raise UsageError(f"{folder} has no voice samples, such as Ann.flac or Ann/1.flac.")
    return found


def _read(path: str, decoders: Decoders) -> np.ndarray:
    order = Order(Audio(path, duration=_SECONDS_READ), samples_only=True)
    try:
        blocks = [each[:, 0] for each in decoders.read(order) if isinstance(each, np.ndarray)]
    except RecordingError as error:
        raise UsageError(f"The voice sample {path} cannot be used. {error}") from None
    return np.concatenate(blocks or [np.zeros(1, np.float32)])

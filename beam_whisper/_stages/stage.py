"""What a stage is, and what it is given."""

import threading
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._audio.messages import Order
from beam_whisper._core.settings import Settings
from beam_whisper._server.client import Client
from beam_whisper.transcript import Audio, Segment, Transcript

_Model = TypeVar("_Model")


class ModelCache:
    """Holds what is loaded once for a worker process."""

    def __init__(self) -> None:
        self._models: dict[Hashable, Any] = {}
        self._loading = threading.RLock()

    def get(self, key: Hashable, load: Callable[[], _Model]) -> _Model:
        with self._loading:
            if key not in self._models:
                self._models[key] = load()
            return self._models[key]


@dataclass(frozen=True)
class TextContext:
    """All that a stage needs if it works on the words alone."""

    settings: Settings
    earlier_settings: Settings | None  # those of the stored record, if the transcript is one
    models: ModelCache


@dataclass(frozen=True)
class Context(TextContext):
    audio: Audio
    decoders: Decoders
    client: Client  # starts the server if it is asked anything
    order: Order  # with which `decoders` give the audio that was transcribed
    # A stored transcript's segments, with timed words in the given ones where that can be done.
    time_words: Callable[["Context", Transcript, Collection[Segment]], tuple[Segment, ...]]


@dataclass(frozen=True)
class Stage:
    """`apply` runs on many threads. It raises `RecordingError` to fail its recording alone."""

    wanted: Callable[[Settings], bool]
    apply: Callable[[Transcript, Any], Transcript]  # takes the context
    needs_audio: bool = True  # if not, a `TextContext` will do
    # A new transcript then comes with timed words, whatever its `timestamps`.
    needs_words: Callable[[Settings], bool] = lambda _: False
    needs_sentences: Callable[[Settings], bool] = lambda _: False  # as its segments
    # Whether a stored record's words are timed first, which takes its audio and a server.
    times_stored_words: Callable[[Context], bool] = lambda _: False

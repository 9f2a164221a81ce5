"""Transcription with no pipeline."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, overload

import numpy as np

from beam_whisper._core import models
from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import Settings
from beam_whisper._server import external, flags, hardware
from beam_whisper._server.config import ServerConfig
from beam_whisper._transcriber import elements, worker
from beam_whisper.transcript import Audio, Failure, Transcript

_One = str | os.PathLike[str] | bytes | Audio
_BATCH_SIZE = 256


class TranscriptionError(RuntimeError):
    """The one recording that `transcribe` was given has no transcript. `failure` says why."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return f"{self.failure.id}: {self.failure.message} ({self.failure.reason})"


@overload
def transcribe(recordings: _One, model: str | None = None, **more: Any) -> Transcript: ...
@overload
def transcribe(
    recordings: Iterable[_One], model: str | None = None, **more: Any
) -> list[Transcript | Failure]: ...


def transcribe(
    recordings: _One | Iterable[_One],
    model: str | None = None,
    *,
    server_url: str | None = None,
    vllm_server_kwargs: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Transcript | list[Transcript | Failure]:
    """Transcribes one recording, or several. The server stays up until the program ends.

    Args:
        recordings: A path or URI, encoded bytes or an `Audio`; or several of those.
        model: A Hugging Face name or a folder. Default: the command's.
        server_url: A running vLLM server to use, in place of starting one.
        vllm_server_kwargs: Flags for the server that is started.
        **settings: The command's settings, such as `language` and `timestamps`.

    Returns:
        For one recording, its `Transcript`. For several, a `Transcript` or a `Failure` for each,
        in order.

    Raises:
        TranscriptionError: The one recording failed.
        ValueError: A setting is wrong.
    """
    is_one = isinstance(recordings, str | bytes | bytearray | memoryview | np.ndarray)
    is_one = is_one or hasattr(recordings, "read") or not isinstance(recordings, Iterable)
    given: Any = recordings
    items = [worker.as_work(given)] if is_one else list(map(elements.work_or_failure, given))
    url = external.base_url(server_url) if server_url else None
    model = model or _default_model(url, settings.get("task"))
    config = ServerConfig(model, flags.normalise(vllm_server_kwargs), url)
    checked, transcriber = Settings.checked(settings, config.model), worker.transcriber(config)
    good = [work for work in items if not isinstance(work, Failure)]
    done = (
        result
        for start in range(0, len(good), _BATCH_SIZE)
        for result in transcriber.transcribe(good[start : start + _BATCH_SIZE], checked)[0]
    )
    results = [work if isinstance(work, Failure) else next(done) for work in items]
    if not is_one:
        return results
    if isinstance(results[0], Failure):
        raise TranscriptionError(results[0])
    return results[0]


def _default_model(url: str | None, task: str | None) -> str:
    if not url:
        return models.for_a_gpu(task) if hardware.detect().gpus else models.CPU_MODEL
    if not (served := list(external.served_models(url))):
        raise UsageError("The server does not say which model it has. Give `model`.")
    return served[0]

"""Times one set of server flags after another on the same sample."""

import itertools
import json
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.settings import Settings
from beam_whisper._core.storage import Entry, location
from beam_whisper._server import flags as server_flags
from beam_whisper._server import hardware, warm_up
from beam_whisper._server.config import ServerConfig
from beam_whisper._sources.folders import list_input
from beam_whisper._sources.inputs import Inputs
from beam_whisper._transcriber import worker
from beam_whisper._transcriber.transcriber import Transcriber
from beam_whisper.transcript import Audio, Failure, Transcript
from pipelines._commands.evaluate import scoring

_FILES_TO_CHOOSE_FROM = 20_000
_CPU_SAMPLE_SECONDS, _GPU_SAMPLE_SECONDS = 1200, 36_000
_WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    name: str
    flags: dict[str, Any]
    speed: float = 0.0
    start_seconds: float = 0.0
    moved_percent: float = 0.0  # the error rate against the first set that worked
    error: str | None = None


def sets_for_this_machine() -> list[dict[str, Any]]:
    machine = hardware.detect()
    if machine.gpus:
        return [
            {"enforce-eager": True},
            {"max-num-seqs": 128},
            {"max-num-batched-tokens": 6000},
            {"kv-cache-dtype": "fp8"},
            {"quantization": "fp8"},
            *([{"tensor-parallel-size": machine.gpus}] if machine.gpus > 1 else []),
        ]
    return [
        {"max-num-seqs": 8},
        {"additional-config": {"int8": machine.bfloat16}},
        {"enforce-eager": False},
        *([{"dtype": "float32"}] if machine.bfloat16 else []),
    ]


def named(flags: Mapping[str, Any]) -> str:
    return json.dumps(_without_secrets(flags)) if flags else "the defaults"


class Bench:
    def __init__(
        self, model: str, language: str | None, paths: Sequence[str], seconds: float | None
    ) -> None:
        self._model = model
        self._settings = Settings.checked({"language": language}, model)
        default = _GPU_SAMPLE_SECONDS if hardware.detect().gpus else _CPU_SAMPLE_SECONDS
        self.sample = _sample(tuple(map(location, paths)), seconds or default)
        self.seconds = sum(audio.duration or 0 for audio in self.sample)
        self._first: dict[str, Transcript] | None = None

    def run(self, flags: Mapping[str, Any]) -> Trial:
        name, shown = named(flags), _without_secrets(flags)
        config = ServerConfig(self._model, server_flags.normalise(flags), may_use_standing=False)
        try:
            with worker.closing(config):
                results, start_seconds, elapsed = self._timed(worker.transcriber(config))
        except JobError as error:
            return Trial(name, shown, error=str(error))
        texts = {result.id: result for result in results if isinstance(result, Transcript)}
        if not texts:
            return Trial(name, shown, error="None of the sample could be transcribed.")
        self._first = self._first or texts
        moved = scoring.total(
            scoring.compare(first.text, texts[key].text if key in texts else "", first.language)
            for key, first in self._first.items()
        )
        speed = sum(transcript.duration for transcript in texts.values()) / elapsed
        return Trial(name, shown, speed, start_seconds, moved.percent)

    def _timed(self, transcriber: Transcriber) -> tuple[list[Transcript | Failure], float, float]:
        began = time.monotonic()
        transcriber.client.ask(warm_up.request(self._model))
        start_seconds = time.monotonic() - began
        # A server's first batches are slow. These start a moment late, so no cache knows them.
        part = self.sample[: max(1, round(_WARM_UP_SHARE * len(self.sample)))]
        late = [Audio(audio.path, offset=0.01, duration=audio.duration) for audio in part]
        transcriber.transcribe(late, self._settings)
        began = time.monotonic()
        results, _ = transcriber.transcribe(self.sample, self._settings)
        return results, start_seconds, time.monotonic() - began


def _sample(paths: tuple[str, ...], seconds: float) -> list[Audio]:
    """The same files on every call. A long one gives only its start, to leave room for others."""
    Inputs(paths).check()
    found = (item for path in paths for item in list_input(path, "") if isinstance(item, Entry))
    entries = list(itertools.islice(found, _FILES_TO_CHOOSE_FROM))
    random.Random(0).shuffle(entries)
    share, left = seconds / min(len(entries) or 1, 4), seconds
    sample = []
    for entry in entries:
        if (duration := min(worker.seconds(entry.path), share, left)) > 0.1:
            sample.append(Audio(entry.path, duration=duration))
            left -= duration
        if left <= 0.1:
            break
    if not sample:
        raise UsageError("The input holds no audio to try.")
    return sample


def _without_secrets(flags: Mapping[str, Any]) -> dict[str, Any]:
    spelled = server_flags.normalise(flags)
    return {name: value for name, value in spelled.items() if name not in server_flags.SECRET_FLAGS}

"""The Beam `ModelHandler`: a thin adapter over the transcriber."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from apache_beam.metrics import Metrics
from apache_beam.ml.inference.autoscaling_metrics import (
    AutoscalingMetricConfig,
    PrometheusNumLoadedModelsPublisher,
    _CompletionRateCapacityEstimator,
)
from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from beam_whisper._core import ids, streams
from beam_whisper._core.batching import Batching
from beam_whisper._core.errors import UsageError
from beam_whisper._core.load import Load
from beam_whisper._core.progress import Progress
from beam_whisper._core.settings import Settings
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._core.work import Work
from beam_whisper._server import external, flags
from beam_whisper._server.config import ServerConfig
from beam_whisper._transcriber import elements, worker
from beam_whisper._transcriber.elements import Recording
from beam_whisper._transcriber.transcriber import Transcriber
from beam_whisper.transcript import Audio, Failure, Transcript

__all__ = ["VLLMWhisperModelHandler"]

_NAMESPACE = "beam_whisper"
# A worker's capacity is what it finishes in this time. A new one would take as long to start.
_BACKLOG_SECONDS = 300
_MAX_SIGNALS = 8  # a program that runs many pipelines publishes for the latest

_signals: dict[str | None, tuple[Load, PrometheusNumLoadedModelsPublisher]] = {}
_signals_lock = threading.Lock()


class VLLMWhisperModelHandler(ModelHandler[Recording, PredictionResult, Transcriber]):
    """Transcribes recordings with a vLLM server, one for each worker machine.

    Example::

        handler = VLLMWhisperModelHandler("openai/whisper-large-v3")
        paths | RunInference(handler, inference_args={"language": "de"})

    An element is a whole recording: a path or URI, a `FileMetadata`, encoded bytes, or an `Audio`.
    Its result is a `PredictionResult` whose `inference` is a `Transcript` or a `Failure`. The
    inference arguments are the command's settings under the same names, such as `language`.

    Args:
        model_name: A Hugging Face name or a folder.
        vllm_server_kwargs: vLLM's flags, which win over our defaults. A value of None or True
            gives the bare flag, and False its `--no-` form.
        use_dynamo: Must be False.
        dynamo_frontend_kwargs: Must be empty.
        min_batch_size: The fewest recordings in a batch, while more are to be had.
        max_batch_size: The most recordings in a batch. Default: 32.
        max_batch_duration_secs: How long a batch may wait to fill, on an unbounded input.
        max_batch_weight: The most that a batch may weigh. Default: 600 seconds of audio.
        element_size_fn: An element's weight. Default: its duration in seconds.
        batch_length_fn: An element's length, for bucketing. Default: its duration in seconds.
        batch_bucket_boundaries: The lengths at which buckets begin.
        prefix_batching_config: Must be None.
        autoscaling_config: Tunes the signal by which Dataflow sizes the pool. It is in recordings.
        server_url: A running server to use instead. Its key comes from `VLLM_API_KEY`.
        request_timeout_secs: How long to wait for one window's answer. Doubles on each retry.
    """

    def __init__(
        self,
        model_name: str,
        vllm_server_kwargs: Mapping[str, Any] | None = None,
        *,
        use_dynamo: bool = False,
        dynamo_frontend_kwargs: Mapping[str, Any] | None = None,
        min_batch_size: int | None = None,
        max_batch_size: int | None = None,
        max_batch_duration_secs: float | None = None,
        max_batch_weight: float | None = None,
        element_size_fn: Callable[[Any], float] | None = None,
        batch_length_fn: Callable[[Any], float] | None = None,
        batch_bucket_boundaries: Sequence[float] | None = None,
        prefix_batching_config: object = None,
        autoscaling_config: AutoscalingMetricConfig | None = None,
        server_url: str | None = None,
        request_timeout_secs: float | None = None,
        _progress: Progress | None = None,
    ) -> None:
        if use_dynamo or dynamo_frontend_kwargs:
            raise UsageError("NVIDIA Dynamo cannot be used: it has no transcription route.")
        if prefix_batching_config is not None:
            raise UsageError("prefix_batching_config cannot be used: recordings share no prefix.")
        if not isinstance(autoscaling_config, AutoscalingMetricConfig | None):
            raise UsageError("autoscaling_config must be Beam's AutoscalingMetricConfig.")
        if server_url and vllm_server_kwargs:
            raise UsageError("vllm_server_kwargs cannot change the running server at server_url.")
        super().__init__()
        self._server = ServerConfig(
            model_name,
            flags.normalise(vllm_server_kwargs),
            external.base_url(server_url) if server_url else None,
            request_timeout_secs,
            progress=_progress or Progress(),
        )
        self._batching = Batching(
            min_batch_size,
            max_batch_size,
            max_batch_duration_secs,
            max_batch_weight,
            element_size_fn,
            batch_length_fn,
            None if batch_bucket_boundaries is None else tuple(batch_bucket_boundaries),
        )
        self._autoscaling = autoscaling_config or AutoscalingMetricConfig()
        _estimator(self._autoscaling)  # a wrong value is refused here, and not on a worker
        self._is_for_a_stream = False

    def load_model(self) -> Transcriber:
        """Starts no server: Beam calls this even when there is no audio."""
        transcriber = worker.transcriber(self._server)
        if self._is_for_a_stream:  # or the first arrival would wait for the speech detector
            hiss = np.random.default_rng(0).normal(scale=0.01, size=SAMPLE_RATE)
            _patiently(transcriber, [Work(Audio(samples=hiss))], Settings())
        return transcriber

    def run_inference(
        self,
        batch: Sequence[Recording],
        model: Transcriber,
        inference_args: dict[str, Any] | None = None,
    ) -> Iterable[PredictionResult]:
        settings = Settings.checked(inference_args, self._server.model)
        given = [e if isinstance(e, Failure) else elements.work_or_failure(e) for e in batch]
        items = [work for work in given if not isinstance(work, Failure)]
        with self._load(model).of(len(items)):
            if self._is_for_a_stream:
                done, counts = _patiently(model, items, settings)
            else:
                with self._server.progress.relaying_errors():
                    done, counts = model.transcribe(items, settings)
        answers = iter(done)
        results = [work if isinstance(work, Failure) else next(answers) for work in given]
        durations = [result.duration for result in results if isinstance(result, Transcript)]
        tried = sum(not isinstance(element, Failure) for element in batch)
        counts.update(
            recordings=tried,
            failures=tried - len(durations),
            audio_seconds=round(sum(durations)),
        )
        _record_metrics(counts, model.client.report())
        return [
            PredictionResult(element, result, self._server.model)
            for element, result in zip(batch, results, strict=True)
        ]

    def validate_inference_args(self, inference_args: dict[str, Any] | None) -> None:
        Settings.checked(inference_args, self._server.model)

    def update_model_path(self, model_path: str | None = None) -> None:
        """Refused: a second server would not fit beside the first on a GPU."""
        if model_path not in (None, "", self._server.model):
            raise UsageError("The model cannot change in a running job. Update the job instead.")

    def batch_elements_kwargs(self) -> Mapping[str, Any]:
        return self._batching.beam_kwargs(elements.seconds)

    def get_num_bytes(self, batch: Sequence[Recording]) -> int:
        audios = filter(None, map(elements.audio_of, batch))
        return sum(len(audio.path or "") + worker.bytes_in_memory(audio) for audio in audios)

    def get_metrics_namespace(self) -> str:
        return _NAMESPACE

    def _batching_for(self, inference_args: Mapping[str, Any] | None) -> Batching:
        return replace(self._batching, packed=bool((inference_args or {}).get("pack_short_clips")))

    def _for_a_stream(self) -> "VLLMWhisperModelHandler":
        handler = copy.copy(self)
        handler._is_for_a_stream = True
        return handler

    def _load(self, model: Transcriber) -> Load:
        """The first call for a `RunInference` step starts to publish its autoscaling signal."""
        tag = self._autoscaling.tag or self._model_identifier
        with _signals_lock:
            if tag not in _signals:
                load = Load(f"{self._server.identity()}-{ids.short_hash(str(tag))}")
                _signals[tag] = load, self._publisher(load, model)
                if tag:
                    _signals[tag][1].start()
                if len(_signals) > _MAX_SIGNALS:
                    _signals.pop(next(iter(_signals)))[1].stop()
            return _signals[tag][0]

    def _publisher(self, load: Load, model: Transcriber) -> PrometheusNumLoadedModelsPublisher:
        """Beam's own would count the server's requests, and a recording is many requests."""
        config, estimator = self._autoscaling, _estimator(self._autoscaling)
        capacity = max(self._batching.size_limit * config.multiplier, 1)

        def estimate(_: int) -> float:
            nonlocal capacity
            capacity = estimator.update(*load.on_this_machine()) or capacity
            return capacity

        return PrometheusNumLoadedModelsPublisher(
            metrics_port_fn=lambda: model.client.port if config.load_signal_fn else 0,
            completed_metric="",
            running_metric="",
            model_identifier=self._model_identifier,
            model_name=self._server.model,
            config=replace(config, load_signal_fn=config.load_signal_fn or estimate),
        )


def _estimator(config: AutoscalingMetricConfig) -> Any:
    return _CompletionRateCapacityEstimator(
        multiplier=config.multiplier * _BACKLOG_SECONDS,
        window_secs=config.signal_window_secs,
        min_requests=config.min_requests,
        warmup_timeout_secs=config.warmup_timeout_secs,
        aggregation=config.aggregation,
    )


def _patiently(
    model: Transcriber, items: list[Work], settings: Settings
) -> tuple[list[Transcript | Failure], Counter[str]]:
    """A stream waits for its server, and a recording that raises an error fails alone."""

    def one_by_one(reason: str, message: str) -> tuple[list[Transcript | Failure], Counter[str]]:
        if len(items) == 1:
            return [items[0].failure(reason, message)], Counter()
        alone = [_patiently(model, [work], settings) for work in items]
        return [done for (done,), _ in alone], sum((counts for _, counts in alone), Counter())

    return streams.or_else(lambda: model.transcribe(items, settings), one_by_one)


def _record_metrics(counts: Mapping[str, int], server: dict[str, Any] | None) -> None:
    for name in {"windows", "retries", "encoder_passes", *counts}:
        Metrics.counter(_NAMESPACE, name).inc(counts[name])
    if server is None:
        return
    # Beam's metrics are whole numbers, and Dataflow shows distributions but not gauges.
    figures = {f"startup_{phase}_ms": 1000 * s for phase, s in server["startup_seconds"].items()}
    if server["samples"]:
        figures["idle_percent"] = 100 * server["idle_share"]
        figures["queue"] = server["queue_mean"]
        figures["kv_cache_percent"] = 100 * server["kv_cache_mean"]
    for name, value in figures.items():
        Metrics.distribution(_NAMESPACE, f"server_{name}").update(round(value))

"""`Transcribe`: bucketing by duration, then `RunInference`."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.ml.inference.base import KeyedModelHandler, ModelHandler, RunInference
from apache_beam.pvalue import TaggedOutput
from apache_beam.typehints import typehints

from beam_whisper._core.batching import Batching
from beam_whisper._core.errors import UsageError
from beam_whisper._core.progress import Progress
from beam_whisper._core.work import Work
from beam_whisper._store import put
from beam_whisper._transcriber import elements
from beam_whisper._transforms.batches import BucketByDuration, unpacked
from beam_whisper._transforms.resume import PLANNED, check_agrees
from beam_whisper._transforms.rows import AsResults
from beam_whisper._transforms.step import Step, check_is_one, is_stream
from beam_whisper._transforms.watch import runs_in_place
from beam_whisper.handler import VLLMWhisperModelHandler
from beam_whisper.transcript import Audio, Failure, Transcript

_UNKEYED = (str, os.PathLike, bytes, Audio)


class _Results(NamedTuple):
    transcripts: beam.PCollection
    failures: beam.PCollection


class _NoKey:
    """Inside the transform every element has a key."""


class Transcribe(Step):
    """Transcribes recordings in batches of about equal work, several at a time.

    Example::

        result = paths | Transcribe(handler, inference_args={"timestamps": "word"})
        result.transcripts, result.failures

    Elements and `inference_args` are those of `VLLMWhisperModelHandler`, whose arguments also set
    the batches. Paths are shuffled. Audio held in memory is batched where it is, never shuffled.

    A (key, recording) pair gives (key, Transcript) or (key, Failure). The handler may be keyed, and
    may have pre- and post-processing functions. The latter get each `PredictionResult` that holds
    a transcript, as under `RunInference`, and `transcripts` has what they return.
    """

    def __init__(
        self, handler: ModelHandler[Any, Any, Any], inference_args: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self._handler, self._is_keyed = _unwrapped(handler)
        self._handler.validate_inference_args(inference_args)
        self._before = list(handler.get_preprocess_fns())
        self._after = list(handler.get_postprocess_fns())
        self._inference_args = inference_args

    def expand(self, recordings: beam.PCollection) -> _Results:
        check_is_one(recordings, "Transcribe")
        handler, arguments = self._handler, self._inference_args
        check_agrees(recordings, handler._server.model, arguments or {})
        batching, progress = handler._batching_for(arguments), handler._server.progress
        for number, function in enumerate(self._before):
            recordings |= f"Preprocess{number}" >> beam.Map(function)
        if is_stream(recordings):
            handler = handler._for_a_stream()
        results = (
            self._batches(recordings, batching)
            | "Unpack" >> beam.FlatMap(unpacked, batching, progress)
            | beam.FlatMap(_still_to_do, progress)
            | RunInference(KeyedModelHandler(handler).with_no_batching(), inference_args=arguments)
            | beam.Map(_by_outcome, self._after, self._is_keyed).with_outputs(
                "failures", main="transcripts"
            )
        )
        transcripts, given = results.transcripts, recordings.element_type
        failures = results.failures | "AsFailures" >> AsResults(Failure)
        failures.element_type = _result_type(given, Failure)
        if not self._after:
            transcripts |= "AsTranscripts" >> AsResults(Transcript)
            transcripts.element_type = _result_type(given, Transcript)
        return _Results(transcripts, failures)

    def _batches(self, recordings: beam.PCollection, batching: Batching) -> beam.PCollection:
        by_duration = BucketByDuration(batching, self._handler._server.progress)
        # These all have paths. A way round the shuffle could fuse inference with earlier steps.
        if recordings.element_type == PLANNED:
            return recordings | by_duration
        pairs = recordings | beam.Map(_with_key)
        if runs_in_place(pairs):
            return pairs | by_duration
        in_memory, paths = pairs | beam.Partition(_has_path, 2)
        # Under `Partition`, Beam forgets that an input is unbounded.
        paths.is_bounded = in_memory.is_bounded = recordings.is_bounded
        unshuffled = (
            in_memory
            | beam.BatchElements(batching.size_limit, batching.size_limit, record_metrics=False)
            | "FillInPlace" >> beam.FlatMap(_fill_in_place, batching)
        )
        return (paths | by_duration, unshuffled) | beam.Flatten()


def _unwrapped(handler: Any) -> tuple[VLLMWhisperModelHandler, bool]:
    """Ours from inside Beam's wrappers, and whether one of those is keyed."""
    is_keyed = False
    while not isinstance(handler, VLLMWhisperModelHandler):
        is_keyed |= hasattr(handler, "_unkeyed")
        handler = getattr(handler, "_unkeyed", None) or getattr(handler, "_base", None)
        if handler is None:
            raise UsageError("Transcribe takes one VLLMWhisperModelHandler, bare or wrapped.")
    return handler, is_keyed


def _result_type(given: Any, result: type) -> Any:
    """Any, unless the input's type says whether it has keys."""
    if isinstance(given, typehints.TupleConstraint) and len(given.tuple_types) == 2:
        return typehints.Tuple[given.tuple_types[0], result]
    return result if isinstance(given, type) and issubclass(given, _UNKEYED) else typehints.Any


def _with_key(element: Any) -> Any:
    return element if isinstance(element, tuple) and len(element) == 2 else (_NoKey(), element)


def _keyed(key: Any, value: Any) -> Any:
    return value if isinstance(key, _NoKey) else (key, value)


def _has_path(pair: Any, _: int) -> int:
    audio = elements.audio_of(pair[1])
    return int(audio is not None and audio.path is not None)


def _fill_in_place(pairs: list[Any], batching: Batching) -> Iterator[Any]:
    return batching.fill(batching.measure(pair, elements.seconds) for pair in pairs)


def _still_to_do(batch: Any, progress: Progress) -> Iterator[Any]:
    """A failure takes its recording's place, and the handler passes it on."""
    if isinstance(batch, tuple):  # a member that could not be read
        yield [batch]
        return
    pairs = []
    for item in batch:
        key, _ = item.element
        if isinstance(key, Work) and key.run and (failure := put.called_off(key)):
            progress.report(seconds=item.length)
            pairs.append((key, failure))
        else:
            pairs.append(item.element)
    yield pairs


def _by_outcome(pair: Any, after: Sequence[Callable[[Any], Any]], is_keyed: bool) -> Any:
    key, prediction = pair
    if isinstance(prediction.inference, Failure):
        return TaggedOutput("failures", _keyed(key, prediction.inference))
    if not after:
        return _keyed(key, prediction.inference)
    given = _keyed(key, prediction) if is_keyed else prediction
    result = functools.reduce(lambda value, function: function(value), after, given)
    return result if is_keyed else _keyed(key, result)

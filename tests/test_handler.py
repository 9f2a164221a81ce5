import inspect
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.ml.inference.vllm_inference import VLLMCompletionsModelHandler
from apache_beam.testing.util import assert_that, equal_to

from beam_whisper import Audio, Failure, VLLMWhisperModelHandler
from tests.helpers import SAMPLES, WELCOME, errors, speech
from tests.spy import Spy


@pytest.mark.vllm
def test_every_kind_of_element_is_transcribed_under_run_inference(tiny):
    path = SAMPLES / "welcome.flac"
    elements = {"path": str(path), "bytes": path.read_bytes(), "samples": Audio(samples=speech())}

    def outcome(key, prediction):
        result = prediction.inference
        return key, result.reason if isinstance(result, Failure) else errors(WELCOME, result.text)

    pipeline = beam.Pipeline("FnApiRunner")
    results = (
        pipeline
        | beam.Create([*elements.items(), ("bad", b"not audio at all")])
        | RunInference(KeyedModelHandler(tiny), inference_args={"language": "English"})
        | beam.MapTuple(outcome)
    )
    assert_that(results, equal_to([*((key, 0) for key in elements), ("bad", "not_audio")]))
    counters = pipeline.run().metrics().query()["counters"]
    counts = {counter.key.metric.name: counter.result for counter in counters}
    wanted = {"recordings": 4, "failures": 1, "windows": 3, "audio_seconds": 13}
    assert wanted.items() <= counts.items()


def test_it_takes_every_argument_of_beams_handler():
    theirs, ours = (
        inspect.signature(kind).parameters
        for kind in (VLLMCompletionsModelHandler, VLLMWhisperModelHandler)
    )
    assert set(theirs) <= set(ours)


def test_dynamo_is_refused_with_the_reason():
    with pytest.raises(ValueError, match="no transcription route"):
        VLLMWhisperModelHandler("m", use_dynamo=True)


def test_an_option_for_text_prompts_is_refused_not_ignored():
    with pytest.raises(ValueError, match="prefix_batching_config cannot be used"):
        VLLMWhisperModelHandler("m", prefix_batching_config=object())


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("openai/whisper-tiny.en", {"language": "de"}, "only English"),
        ("openai/whisper-large-v3-turbo", {"task": "translate"}, "cannot translate"),
        ("m", {"language": "Germn"}, "german"),
        ("m", {"langauge": "de"}, "Unknown inference argument"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_work(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        VLLMWhisperModelHandler(model).validate_inference_args(arguments)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"max_batch_size": 4}, [[1, 40, 2, 50], [3, 60]]),
        ({"max_batch_weight": 60}, [[1, 40, 2], [50, 3], [60]]),
        ({"max_batch_weight": 2, "element_size_fn": lambda _: 1}, [[1, 40], [2, 50], [3, 60]]),
        ({"batch_bucket_boundaries": [30]}, [[1, 2, 3], [40, 50, 60]]),
        (
            {"batch_bucket_boundaries": [1], "batch_length_fn": lambda a: 2 * (a.duration % 2)},
            [[1, 3], [40, 2, 50, 60]],
        ),
    ],
)
def test_batching_arguments_work_under_run_inference_alone(tmp_path, arguments, expected):
    handler = Spy(tmp_path, **arguments)
    with beam.Pipeline("FnApiRunner") as pipeline:
        spans = [Audio("a.wav", duration=seconds) for seconds in (1, 40, 2, 50, 3, 60)]
        _ = pipeline | beam.Create(spans, reshuffle=False) | RunInference(handler)
    assert sorted(handler.batches()) == sorted(expected)


def test_empty_input_starts_no_server():
    with beam.Pipeline("FnApiRunner") as pipeline:
        handler = VLLMWhisperModelHandler("no/such-model")
        assert_that(pipeline | beam.Create([]) | RunInference(handler), equal_to([]))


def test_the_launcher_needs_neither_vllm_nor_torch():
    code = (
        "import sys, beam_whisper; assert not {'apache_beam', 'torch'} & set(sys.modules)\n"
        "sys.modules.update(vllm=None, torch=None)\n"
        "import pipelines._commands.transcribe.launch; from beam_whisper import *"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

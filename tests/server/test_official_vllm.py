"""The vLLM that GPU users get, started with our GPU flags, on the CPU."""

import dataclasses
import itertools

import pytest
from prometheus_client.parser import text_string_to_metric_families

from beam_whisper import VLLMWhisperModelHandler
from beam_whisper._server import flags, hardware, warm_up, wire
from beam_whisper._transcriber import worker
from tests.helpers import SAMPLES, TINY, VOICEMAIL, errors
from tests.server import official_vllm

pytestmark = [pytest.mark.slow, pytest.mark.vllm]


@pytest.fixture
def as_if_on_a_gpu(monkeypatch):
    python, command = str(official_vllm.python()), flags.command
    machine = dataclasses.replace(hardware.detect(), gpus=1)
    monkeypatch.setattr(hardware, "detect", lambda: machine)
    monkeypatch.setattr(flags, "command", lambda *given: [python, *command(*given)[1:]])
    for name, value in official_vllm.VARIABLES.items():
        monkeypatch.setenv(name, value)


def check_that_the_stock_route_tries_once(endpoint):
    def tries(ask):
        def finished():
            families = text_string_to_metric_families(wire.metrics(endpoint))
            [counter] = [family for family in families if family.name == "vllm:request_success"]
            return sum(sample.value for sample in counter.samples if "_total" in sample.name)

        before = finished()
        ask()
        return finished() - before

    # English taken for Amharic scores low, so vLLM would try it again by itself.
    doubtful = dataclasses.replace(warm_up.request(TINY), language="am", max_tokens=3)
    plain = {"model": TINY, "language": "am", "max_completion_tokens": 3}
    assert tries(lambda: wire.post_audio(endpoint, "transcriptions", doubtful.pcm, plain, 600)) > 1
    assert tries(lambda: wire.ask_stock_route(endpoint, TINY, doubtful, 600)) == 1


@pytest.mark.parametrize("api_processes", [1, 2])
def test_it_gives_the_words_their_times_and_the_language(as_if_on_a_gpu, api_processes, caplog):
    caplog.set_level("INFO", "beam_whisper.vllm")
    server_flags = official_vllm.FLAGS | {
        "api-server-count": api_processes,
        "additional-config": {"admit_in_groups": api_processes > 1},
    }
    handler = VLLMWhisperModelHandler(TINY, vllm_server_kwargs=server_flags)
    with worker.closing(handler._server):
        model = handler.load_model()
        batch = [SAMPLES / "voicemail.mp3"]
        [prediction] = handler.run_inference(batch, model, {"timestamps": "word"})
        if api_processes == 1:
            check_that_the_stock_route_tries_once(model.client._server.endpoint())
    assert "(v0.36.0)" in caplog.text
    assert model.client.has_aligner  # so the times are the server's
    transcript = prediction.inference
    assert (transcript.language, transcript.warnings) == ("en", ())
    assert errors(VOICEMAIL, transcript.text) <= 1
    assert -1 < transcript.avg_logprob < 0  # only our own route gives it
    words = [word for segment in transcript.segments for word in segment.words]
    assert [word.word for word in words] == transcript.text.split()
    assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(words))
    assert words[0].start < 1 and transcript.duration - 1 < words[-1].end

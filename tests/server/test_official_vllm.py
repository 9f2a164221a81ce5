"""The vLLM that GPU users get, started with our GPU flags, on the CPU."""

import dataclasses
import itertools

import pytest

from beam_whisper import VLLMWhisperModelHandler
from beam_whisper._server import flags, hardware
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

"""Models other than Whisper, through the installed command and real vLLM."""

import contextlib
import itertools
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile

import numpy as np
import pytest
import soundfile

from benchmarks import corpus
from tests.helpers import RATE, ROOT, SAMPLES, VOICEMAIL, WELCOME, errors, silence, speech
from tests.installed.user import AUDIO, BANK, User
from tests.server import official_vllm

pytestmark = [pytest.mark.slow, pytest.mark.vllm]
CANARY = "nvidia/canary-1b-v2"
GERMAN = ROOT / "tests/transcriber/audio/german.opus"
JAPANESE = "fleurs-ja-1837.wav"


class Served:
    """`beam-whisper serve` with a model, and runs that use it."""

    def __init__(self, model, user, url):
        self.model, self.user, self.url = model, user, url
        self._runs = itertools.count()

    def transcribe(self, *files, flags="", status=0):
        name = f"run-{next(self._runs)}"
        (self.user.home / name).mkdir()
        for file in files:
            shutil.copy(file, self.user.home / name)
        command = f"beam-whisper transcribe --input {name} --output {name}-out --model {self.model}"
        return self.user.run(command, flags, status=status, output=f"{name}-out")


@contextlib.contextmanager
def serving(model, home, is_official):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = {"port": port, "api-key": "made-up"} | (official_vllm.FLAGS if is_official else {})
    with tempfile.TemporaryDirectory() as temp:
        user = User(home, temp)
        user.variables |= {"VLLM_API_KEY": "made-up"}
        user.variables |= official_vllm.installed() if is_official else {}
        quoted = shlex.quote(json.dumps(flags))
        with user.serve(f"beam-whisper serve --model {model} --vllm_server_kwargs {quoted}"):
            yield Served(model, user, f"http://127.0.0.1:{port}")


@pytest.fixture(scope="class", params=["qwen3_asr", "voxtral"])
def miniature(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "asr"
    build = [sys.executable, "-m", "tests.server.tiny_models", request.param, folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="class", params=["installed", "official"])
def served(request, miniature, tmp_path_factory):
    with serving(miniature, tmp_path_factory.mktemp("home"), request.param == "official") as served:
        yield served


@pytest.fixture(scope="class")
def canary(tmp_path_factory):
    with serving(CANARY, tmp_path_factory.mktemp("home"), is_official=True) as served:
        yield served


def words_of(record):
    words = [word for segment in record["segments"] for word in segment["words"]]
    assert [word["word"] for word in words] == record["text"].split()
    assert all(a["start"] < a["end"] <= b["start"] for a, b in itertools.pairwise(words))
    assert all(0 < word["probability"] <= 1 for word in words)
    return words


class TestMiniatures:  # a class, so that each server ends before the next starts
    def test_they_give_words_times_scores_speakers_and_languages(self, served):
        flags = "--timestamps word --speakers 1"
        result = served.transcribe(SAMPLES / "welcome.flac", GERMAN, flags=flags)
        record, german = result.record("welcome.flac"), result.record("german.opus")
        assert (record["text"], record["warnings"]) == (WELCOME, [])
        assert (record["language"], german["language"]) == ("en", "de")
        assert {segment["speaker"] for segment in record["segments"]} == {"S1"}
        assert -0.5 < record["avg_logprob"] < 0
        words = words_of(record)
        assert words[0]["start"] < 0.5 and words[1]["start"] > 1 and words[-1]["end"] > 3.7

    def test_a_prompt_is_used_or_refused(self, served):
        def scores(flags):
            result = served.transcribe(SAMPLES / "welcome.flac", flags=f"--timestamps word {flags}")
            return [word["probability"] for word in words_of(result.record("welcome.flac"))]

        if (served.model / "tekken.json").exists():
            result = served.transcribe(GERMAN, flags="--prompt Kubernetes", status=2)
            assert "cannot use a prompt" in result.err
        else:
            assert scores("--prompt Kubernetes") != scores("")

    def test_they_work_on_the_stock_route(self, served):
        flags = f"--server_url {served.url} --timestamps word"
        record = served.transcribe(SAMPLES / "welcome.flac", flags=flags).record("welcome.flac")
        assert (record["text"], record["language"]) == (WELCOME, "en")
        assert record["segments"][-1]["words"][-1]["end"] > 3.7


class TestCanary:
    def test_a_call_gets_times_speakers_and_redaction(self, canary):
        flags = "--timestamps word --speakers 2 --redact names,numbers"
        result = canary.transcribe(AUDIO / "bank.opus", flags=flags)
        record = result.record("bank.opus")
        assert (record["language"], record["warnings"]) == ("en", [])
        assert -0.5 < record["avg_logprob"] < 0
        redacted = BANK.replace("David Johnson", "[NAME]").replace("73953867", "[NUMBER]")
        assert errors(redacted, record["text"]) <= 2
        turns = re.findall(r"^(S\d): (.+)", result.text("bank.opus.txt"), re.MULTILINE)
        assert [speaker for speaker, _ in turns] == ["S1", "S2", "S1", "S2", "S1"]
        assert "[NAME]" in turns[1][1] and "[NUMBER]" in turns[3][1]

    def test_languages_are_detected_and_one_that_it_lacks_is_named(self, canary, data, tmp_path):
        german, japanese = (data / "multilingual" / n for n in ("fleurs-de-004.ogg", JAPANESE))
        parts = [speech("voicemail.mp3"), corpus.load(german), corpus.load(japanese)[: 6 * RATE]]
        mixed = np.concatenate([each for part in parts for each in (part, silence(1))])
        soundfile.write(tmp_path / "mixed.flac", mixed, RATE)
        result = canary.transcribe(
            tmp_path / "mixed.flac", japanese, flags="--timestamps word", status=3
        )
        failure = result.failures[JAPANESE]
        assert failure["reason"] == "bad_language" and "Japanese" in failure["message"]
        record = result.record("mixed.flac")
        said = {
            language: " ".join(segment["text"] for segment in segments)
            for language, segments in itertools.groupby(record["segments"], lambda s: s["language"])
        }
        [reference] = [r["text"] for r in corpus.table("multilingual") if r["file"] == german.name]
        assert list(said) == ["en", "de"]
        assert errors(VOICEMAIL, said["en"]) <= 1 and errors(reference, said["de"]) <= 3
        [warning] = record["warnings"]
        assert "Japanese" in warning["message"] and warning["start"] >= words_of(record)[-1]["end"]

    def test_it_translates_and_leaves_english_as_it_is(self, canary):
        result = canary.transcribe(GERMAN, SAMPLES / "welcome.flac", flags="--task translate")
        assert errors(WELCOME, result.record("welcome.flac")["text"]) == 0
        record = result.record("german.opus")
        assert record["language"] == "de" and re.search(r"\b(the|and|is)\b", record["text"])

    def test_it_redoes_only_whispers_doubtful_recordings(self, canary, warm_server):
        noisy = speech("voicemail.mp3")
        noisy = noisy + np.random.default_rng(0).normal(0, 0.8 * noisy.std(), len(noisy))
        user = canary.user
        user.write("calls/welcome.flac", (SAMPLES / "welcome.flac").read_bytes())
        soundfile.write(user.home / "calls/noisy.flac", noisy / 2, RATE)
        command = "beam-whisper transcribe --input calls --output out"
        first = User(user.home, warm_server).run(command, "--model tiny")
        clear, doubtful = (first.record(name) for name in ("welcome.flac", "noisy.flac"))
        limit = (clear["avg_logprob"] + doubtful["avg_logprob"]) / 2
        result = user.run(command, f"--model {CANARY} --redo_below {limit}")
        assert result.counts == (1, 1, 0) and result.record("welcome.flac") == clear
        redone = result.record("noisy.flac")
        assert redone["model"] == CANARY and redone["avg_logprob"] > doubtful["avg_logprob"]
        assert errors(VOICEMAIL, redone["text"]) <= errors(VOICEMAIL, doubtful["text"])

"""What is refused, and what is sent, for each family. test_other_models.py runs real ones."""

import dataclasses
import json
import tempfile

import numpy as np
import pytest

from beam_whisper import Audio, VLLMWhisperModelHandler, transcribe
from beam_whisper._core import families, hub, model_names, models
from beam_whisper._core.errors import UsageError
from beam_whisper._core.languages import LANGUAGES
from beam_whisper._server import installation
from benchmarks import corpus
from tests.helpers import RATE, ROOT, SAMPLES, silence, speech

CANARY = "nvidia/canary-1b-v2"
GERMAN = ROOT / "tests/transcriber/audio/german.opus"


def folder_of(path, **config):
    path.mkdir()
    for name in ("tokenizer.json", "processor_config.json", "model.safetensors"):
        (path / name).touch()
    (path / "config.json").write_text(json.dumps(config))
    return str(path)


@pytest.fixture
def new_family(monkeypatch, stand_in):
    """One more row of the table, and a server with such a model."""
    row = families.Family("New", pattern="new-asr", languages=["en", "fr"], window_seconds=12)
    monkeypatch.setattr(families, "FAMILIES", (*families.FAMILIES, row))
    stand_in.model = "someone/new-asr"
    return lambda audio, **settings: transcribe([audio], server_url=stand_in.url, **settings)[0]


def test_every_row_can_be_reached_and_has_languages_that_the_aligner_names():
    for family in families.FAMILIES:
        assert set(family.languages) <= LANGUAGES.keys()
        assert {families.of(f"/gone/{name}") is family for name in family.published} == {True}


@pytest.mark.parametrize(
    ("config", "family"),
    [
        ({"model_type": "whisper", "vocab_size": 51_865}, "Whisper"),
        ({"model_type": "whisper", "vocab_size": 51_864}, "Whisper, English only"),
        ({"model_type": "whisper", "encoder_layers": 32, "decoder_layers": 4}, "Whisper turbo"),
        ({"model_type": "cohere_asr"}, "Cohere Transcribe"),
        ({"model_type": "glmasr"}, "Any other"),
    ],
)
def test_a_folders_config_counts_and_not_its_name(tmp_path, config, family):
    assert families.of(folder_of(tmp_path / "voxtral", **config)).name == family


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (CANARY, {"prompt": "Kubernetes"}, "cannot use a prompt"),
        (CANARY, {"language": "en,ja"}, "does not know Japanese"),
        ("mistralai/Voxtral-Mini-3B-2507", {"task": "translate"}, "cannot translate"),
        ("Qwen/Qwen3-ASR-1.7B", {"language": "Swahili"}, "does not know Swahili"),
        ("CohereLabs/cohere-transcribe-03-2026", {"prompt": "Ann"}, "cannot use a prompt"),
    ],
)
def test_what_a_model_cannot_do_is_refused(model, settings, message):
    with pytest.raises(UsageError, match=message):
        VLLMWhisperModelHandler(model).validate_inference_args(settings)


def test_an_unknown_family_is_refused_what_it_might_ignore(tmp_path, monkeypatch):
    def download(name, files, token):
        folder = folder_of(tmp_path / "cache", model_type="something_new")
        monkeypatch.setattr(models, "_folder", lambda model: tmp_path / folder)

    monkeypatch.setattr(hub, "download", download)
    with pytest.raises(UsageError, match="someone/asr is not known to use a prompt"):
        transcribe(GERMAN, "someone/asr", prompt="Kubernetes")


def test_a_family_that_the_installed_vllm_lacks_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # where no `serve` has it
    later = dataclasses.replace(families.of(CANARY), first_vllm=(99, 0))
    monkeypatch.setitem(families.PUBLISHED, CANARY, later)
    with pytest.raises(UsageError, match=f"{CANARY} needs vLLM 99.0 or later, and this is vllm"):
        transcribe(GERMAN, CANARY)
    assert installation.too_old_for("Qwen/Qwen3-ASR-1.7B") is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("larg", "large"),
        ("Large-V3", "large-v3"),
        ("trubo", "turbo"),
        ("whisper-smal", "openai/whisper-small"),
        ("openai/whisper-large-v4", "openai/whisper-large-v3"),
        ("canary", CANARY),
        ("qwen3-asr", "Qwen/Qwen3-ASR-1.7B"),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(typed, meant):
    with pytest.raises(UsageError, match=f"Did you mean '{meant}'"):
        model_names.check_spelling(typed)


def test_a_name_that_the_hub_lacks_fails_before_a_server_starts(monkeypatch):
    def download(name, files, token):
        raise OSError("404 Client Error.\nRepository Not Found")

    monkeypatch.setattr(hub, "download", download)
    with pytest.raises(UsageError, match=rf"404 Client Error.*Did you mean '{CANARY}'"):
        transcribe(GERMAN, "nvidia/canry-1b-v2")


def test_a_server_is_asked_what_is_behind_its_own_name_for_a_model(stand_in):
    stand_in.gateway = lambda path: 400 if "audio" in path else None  # as vLLM to verbose_json
    with pytest.raises(UsageError, match="stand-in is not known to use a prompt"):
        transcribe(GERMAN, server_url=stand_in.url, prompt="Kubernetes")


def test_a_rows_prompt_fails_only_its_recording(new_family):
    assert "cannot use a prompt" in new_family(Audio(str(GERMAN), prompt="Ann")).message


def test_a_recording_in_a_language_that_the_model_lacks_is_never_sent(new_family, stand_in):
    failure = new_family(GERMAN)
    assert (failure.reason, stand_in.asked) == ("bad_language", [])
    assert "in German (de), which someone/new-asr does not know" in failure.message


def test_a_stretch_in_such_a_language_is_left_out_even_if_it_comes_first(new_family, stand_in):
    german = corpus.load(GERMAN)
    english = speech("lighthouse.ogg")[: 14 * RATE]
    transcript = new_family(Audio(samples=np.concatenate([german, silence(1), english])))
    [warning] = [each for each in transcript.warnings if "German" in each.message]
    assert warning.start < 1 and warning.end == pytest.approx(len(german) / RATE, abs=1.5)
    assert transcript.language == "en" and transcript.segments[0].start >= warning.end - 0.1
    assert {asked.form["language"] for asked in stand_in.asked} == {"en"}
    assert max(asked.seconds for asked in stand_in.asked) <= 12


def test_each_language_of_a_window_is_sent_alone_and_once(stand_in, data):
    stand_in.model = CANARY
    german, japanese = (
        corpus.load(data / "multilingual" / name)
        for name in ("fleurs-de-004.ogg", "fleurs-ja-1837.wav")
    )
    parts = [speech("voicemail.mp3"), silence(1), german, silence(1), japanese[: 6 * RATE]]
    transcript = transcribe(Audio(samples=np.concatenate(parts)), server_url=stand_in.url)
    sent = [(asked.form["language"], round(asked.seconds)) for asked in stand_in.asked]
    assert sent[:2] == [("en", 8), ("de", 8)]
    assert [each.start > 18 for each in transcript.warnings if "Japanese" in each.message] == [True]


def test_no_request_invites_the_servers_own_temperature_fallback(stand_in):
    transcribe(SAMPLES / "welcome.flac", server_url=stand_in.url)
    greedy = [
        (float(asked.form["temperature"]) > 0, asked.form["min_p"]) for asked in stand_in.asked
    ]
    assert greedy == [(True, "0.99")] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "larg"), "There is no model 'larg'. Did you mean 'large'?"),
        (("--model", "larg", "--plan"), "Did you mean 'large'?"),
        (("--model", "nonsense"), "There is no model 'nonsense'. Give one of tiny"),
        (("--model", CANARY, "--prompt", "Ann"), "cannot use a prompt"),
    ],
)
def test_the_command_refuses_before_it_writes(command, recordings, tmp_path, flags, message):
    result = command("--input", recordings, "--output", tmp_path / "out", *flags)
    assert (result.status, message in result.err) == (2, True), result.err
    assert not list(tmp_path.glob("out/*"))


def test_a_doubtful_record_stays_if_the_better_model_lacks_its_language(run, stand_in, tmp_path):
    given = ("--input", GERMAN)
    first = run(*given).record("german.opus")
    (tmp_path / "out/transcripts/german.opus.json").write_text(
        json.dumps(first | {"avg_logprob": -1.0})
    )
    stand_in.model = "openai/whisper-small.en"
    result = run(*given, "--model", stand_in.model, "--redo_below", "-0.5", status=3)
    assert "German" in result.failures["german.opus"]["message"]
    assert result.record("german.opus")["text"] == first["text"]


def test_an_outputs_prompt_is_not_dropped_unasked_for_another_model(run, stand_in):
    given = ("--input", SAMPLES / "welcome.flac", "--language", "en")
    run(*given, "--prompt", "Ann")
    stand_in.model = CANARY
    redo = (*given, "--model", CANARY, "--overwrite")
    assert "give --prompt ''" in run(*redo, status=2).err
    assert run(*redo, "--prompt", "").record("welcome.flac")["model"] == CANARY
    assert "prompt" not in stand_in.asked[-1].form

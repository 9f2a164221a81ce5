"""Windows that come back bad."""

import threading

import pytest

from beam_whisper import Audio, VLLMWhisperModelHandler
from benchmarks.stand_in import usual_words
from tests.helpers import RATE, ROOT, SAMPLES, speech

GERMAN = ROOT / "tests/transcriber/audio/german.opus"
LOOP = "and then the " * 40


@pytest.fixture
def hear(stand_in):
    handler = VLLMWhisperModelHandler(stand_in.model, server_url=stand_in.url)

    def hear(audio, **arguments):
        [prediction] = handler.run_inference([audio], handler.load_model(), arguments)
        return prediction.inference

    return hear


@pytest.mark.parametrize("bad", [LOOP, "", "So."])
def test_a_bad_window_is_tried_again_with_another_cut(hear, stand_in, bad):
    stand_in.script = lambda asked: bad if asked.seconds > 19 else None
    transcript = hear(Audio(samples=speech("lighthouse.ogg")[: 20 * RATE]), language="en")
    assert (len(transcript.segments), transcript.warnings) == (2, ())


def test_a_short_window_is_tried_warmer_and_reproducibly(hear, stand_in):
    stand_in.script = lambda asked: LOOP if float(asked.form["temperature"]) < 0.5 else None
    for _ in range(2):
        assert not hear(SAMPLES / "welcome.flac", language="en").warnings
    forms = [asked.form for asked in stand_in.asked]
    assert forms[:3] == forms[3:]
    assert forms[2]["seed"]


def test_a_window_that_stays_bad_keeps_its_best_try_and_a_warning(hear, stand_in):
    stand_in.script = lambda asked: "It began well " + LOOP
    transcript = hear(SAMPLES / "welcome.flac", language="en")
    [warning], [segment] = transcript.warnings, transcript.segments
    assert (warning.code, warning.start, warning.end) == ("repetition", segment.start, segment.end)
    assert transcript.text.startswith("It began well")
    assert len(transcript.text) < 60
    assert max(int(asked.form["max_completion_tokens"]) for asked in stand_in.asked) < 100


def test_notes_on_sounds_are_not_words(hear, stand_in):
    stand_in.script = lambda asked: f"[Music] ♪ {usual_words(4)} ♪"
    assert hear(SAMPLES / "welcome.flac", language="en").text == usual_words(4)


@pytest.mark.parametrize(
    "said",
    [
        "That f*** printer ate my report and the s*** scanner broke too.",
        "What the f*ck happened to the blue sh*t that we ordered?",
        "We sold the house (the one by the river) in the early spring.",
    ],
)
def test_words_between_asterisks_or_brackets_stay(hear, stand_in, said):
    stand_in.script = lambda asked: said
    assert hear(SAMPLES / "welcome.flac", language="en").text == said


@pytest.mark.parametrize(
    ("given", "sent"), [("deu", "de"), ("ger", "de"), ("zh-TW", "zh"), ("de, es", "de")]
)
def test_the_server_is_told_whispers_code(hear, stand_in, given, sent):
    assert hear(Audio(str(GERMAN)), language=given).language == sent
    assert stand_in.asked[-1].form["language"] == sent


def test_the_language_is_detected_once_for_each_window_and_sent_with_it(hear, stand_in):
    assert hear(SAMPLES / "lighthouse.ogg").language == "en"
    sent = sorted(asked.form.get("language", "") for asked in stand_in.asked)
    assert sent == ["", "", "en", "en"]


def test_one_recordings_windows_are_in_flight_together(hear, stand_in):
    both = threading.Barrier(2, timeout=20)
    stand_in.script = lambda asked: both.wait() * 0 or None
    assert len(hear(SAMPLES / "lighthouse.ogg", language="en").segments) == 2
    assert not both.broken

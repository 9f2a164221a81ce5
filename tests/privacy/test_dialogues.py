"""Details that are known from the talk around them."""

import pytest

from beam_whisper import Segment
from beam_whisper._core.settings import Settings
from beam_whisper._stages.redaction import redacted
from beam_whisper._stages.stage import ModelCache
from benchmarks import redaction_text
from tests.helpers import transcript

MODELS = ModelCache()


class NoModels(ModelCache):
    def get(self, key, load):
        return None


def redact(said, kinds="all", models=None):
    return redacted(said, Settings.checked({"redact": kinds}, "m"), None, models or NoModels())


@pytest.mark.parametrize("has_sides", [True, False])
def test_the_rules_alone_get_the_development_set_right_and_leave_their_result_be(has_sides):
    for line in redaction_text.lines("development"):
        result = redact(redaction_text.call(line, has_sides))
        assert [o for o in redaction_text.outcomes(line, result.text) if not o.is_right] == []
        assert redact(result).text == result.text


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ("birthdates", "[BIRTHDATE], 9 Ash Road. And your password? Otter."),
        ("address", "May 4th, 1980, [ADDRESS]. And your password? Otter."),
        ("secrets,names", "May 4th, 1980, 9 Ash Road. And your password? [SECRET]."),
    ],
)
def test_each_kind_leaves_its_mark_and_the_others_stay(kinds, expected):
    line = "Date of birth and address? | May 4th, 1980, 9 Ash Road. | And your password? | Otter."
    result = redact(redaction_text.call(line), kinds)
    assert result.text == f"Date of birth and address? {expected}"
    assert [f"[{each.kind.upper()}]" in expected for each in result.redactions] == [True]


def test_a_secret_that_is_read_back_goes_again():
    line = "Your password? | Sea otter. | I typed sea otter and it let me in."
    assert "otter" not in redact(redaction_text.call(line)).text


def test_an_answer_is_found_where_each_side_is_one_segment_without_word_times():
    asking = "Hello, and welcome to the bank, it is good to hear from you. Your maiden name?"
    sides = Segment(0, 30, asking, channel=0), Segment(3, 28, "Lomax. Thank you.", channel=1)
    assert "Lomax" not in redact(transcript(*sides)).text


def test_questions_and_dates_in_another_language():
    said = transcript((0, 9, "Mi fecha de nacimiento es el 3 de mayo de 1980."), language="es")
    assert redact(said).text == "Mi fecha de nacimiento es el [BIRTHDATE]."


def test_the_model_finds_an_address_that_nothing_announces():
    [line] = [line for line in redaction_text.lines("hard") if "Ty Gwyn" in line]
    said = redaction_text.call(line)
    assert "Gwyn" in redact(said, "addresses").text
    assert redact(said, "addresses", MODELS).text == "The cottage is [ADDRESS]."

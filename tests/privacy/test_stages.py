import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_whisper import Redaction, Segment, Word
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.settings import Settings
from beam_whisper._stages.redaction import redacted
from beam_whisper._stages.replacements import replaced
from beam_whisper._stages.stage import ModelCache
from tests.helpers import transcript


def timed(start, text, **fields):
    """A word a second."""
    words = tuple(Word(at, at + 1, word) for at, word in enumerate(text.split(), start))
    return Segment(start, words[-1].end, text, words=words, **fields)


def redact(said, kinds="numbers,emails", **more):
    return redacted(said, Settings.checked({"redact": kinds, **more}, "m"), None, ModelCache())


@pytest.fixture
def replace(tmp_path):
    def replace(said, table):
        (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        settings = Settings.checked({"replacements": tmp_path / "t.csv"}, "m")
        return replaced(said, settings, None, ModelCache())

    return replace


def test_a_number_over_two_segments_goes_from_both_and_its_times_are_kept():
    result = redact(transcript(timed(0, "Here comes 453 211"), timed(4, "88 09. Thanks.")))
    assert result.text == "Here comes [NUMBER] [NUMBER]. Thanks."
    assert result.segments[1].words == (Word(4, 6, "[NUMBER]."), Word(6, 7, "Thanks."))
    assert result.redactions == (Redaction("number", 1.9, 4.1), Redaction("number", 3.9, 6.1))


def test_one_side_asks_and_the_other_answers_between_interruptions():
    chatter = "I am just bringing up your file on my screen here so bear with me a little"
    result = redact(
        transcript(
            timed(0, "And the security code?", channel=0),
            timed(4, "372", channel=1),
            timed(40, "Now 45 32", channel=1),
            timed(43, chatter, channel=0),
            timed(70, "11 88", channel=1),
        )
    )
    assert not re.search(r"\d", result.text)
    assert result.segments[3].text == chatter


def test_a_translation_is_redacted_by_segments_as_its_words_were_not_spoken_in_that_order():
    said = transcript(timed(10, "Well my PIN is 4821 I would have thought"), duration=30)
    [redaction] = redact(said, task="translate").redactions
    assert redaction.start < 10 and redaction.end > 19


def test_redacting_again_leaves_the_times_that_a_record_has():
    segment, known = Segment(0, 30, "It is [SECRET]."), (Redaction("secret", 4, 6),)
    earlier, wanted = Settings(redact="secrets"), Settings(redact="numbers")
    said = transcript(segment, duration=30, redactions=known)
    assert redacted(said, wanted, earlier, ModelCache()).redactions == known


def test_a_record_whose_copies_of_the_words_differ_loses_the_number_from_each():
    words = timed(0, "My pin is 4821").words
    result = redact(transcript(Segment(0, 4, "My PIN is 4822", words=words), text="PIN 4823"))
    assert "482" not in str(result)


@pytest.mark.parametrize(("language", "count"), [("en", 0), ("fr", 0), ("pl", 1), (None, 1)])
def test_a_language_whose_number_words_are_unknown_gets_one_warning(language, count):
    result = redact(redact(transcript((0, 3, "cztery pięć"), language=language)))
    assert [warning.code for warning in result.warnings] == ["redaction_limited"] * count


def test_a_kind_or_a_model_that_does_not_exist_is_refused(tmp_path):
    with pytest.raises(UsageError, match="redact must be all, or some of numbers,emails,names"):
        redact(transcript(), "numbers,faces")
    with pytest.raises(JobError, match="the model that finds names"):
        redact(transcript((0, 1, "Hello")), "names", name_model=str(tmp_path))


_SAID = st.sampled_from(
    "4532 7, oh double at @ dot com x.com gmail PIN is B um - $ March 番 to dollars. email".split()  # noqa: SIM905
)


@given(st.lists(st.tuples(st.lists(_SAID, min_size=1), st.integers(0, 1)), max_size=4))
def test_text_segments_and_words_stay_in_step(turns):
    segments = [timed(n * 99, " ".join(said), channel=c) for n, (said, c) in enumerate(turns)]
    result = redact(transcript(*segments))
    assert len(result.redactions) == result.text.count("[")
    for old, new in zip(segments, result.segments, strict=True):
        assert [word.word for word in new.words] == new.text.split()
        assert (new.words[0].start, new.words[-1].end) == (old.start, old.end)


@pytest.mark.parametrize(
    ("table", "before", "after"),
    [
        ("jon,John", "Jon, JON's jonquil and Dijon.", "John, John's jonquil and Dijon."),
        ("don,Don", "I don't know don.", "I don't know Don."),
        ("a,b\nb,a", "a b", "b a"),
        ("new,old\nnew york,NYC", "New York is new.", "NYC is old."),
        ("Beam,Apache Beam", "Beam is Apache Beam.", "Apache Beam is Apache Beam."),
        (r"c++,\1 $&", "Use C++ or C.", r"Use \1 $& or C."),
        ("number,no.", "The number [NUMBER].", "The no. [NUMBER]."),
        ("um,", "Um, well, um, it is um.", "well, it is."),
        ("田仲,田中", "私は田仲です。", "私は田中です。"),
    ],
)
def test_replacements_take_whole_words(replace, table, before, after):
    assert replace(transcript((0, 9, before)), f"from,to\n{table}").text == after


def test_replaced_words_keep_their_times(replace):
    said = transcript(timed(0, "Ask cooper netties or Shivon"), timed(5, "Walsh about vllm."))
    table = "from,to\ncooper netties,Kubernetes\nShivon Walsh,Siobhán Welsh\nvllm,an LM"
    result = replace(said, table)
    assert [(w.start, w.end, w.word) for s in result.segments for w in s.words] == [
        (0, 1, "Ask"),
        (1, 3, "Kubernetes"),
        (3, 4, "or"),
        (4, 5, "Siobhán"),
        (5, 6, "Welsh"),
        (6, 7, "about"),
        (7, 7.4, "an"),
        (7.4, 8, "LM."),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffFrom;To\r\nzoey;Zoë\r\n".encode(),
        "to\tfrom\nZoë\tzoey\n\n".encode("utf-16"),
        'from, to, note\n zoey , "Zoë", a name\n'.encode("cp1252"),
        "from,to,source\nzoey,Zoë,the list\n".encode(),
    ],
)
def test_a_table_is_read_as_people_save_it(replace, table):
    assert replace(transcript((0, 1, "Hi Zoey.")), table).text == "Hi Zoë."


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("jon,John\n", "needs the columns from and to"),
        ("from,with\njon,John\n", "needs the columns from and to"),
        ("from,to\njon,John\nJon,Joan\n", "line 3: an earlier line has the same from"),
        ("from,to\n,John\n", "line 2: it has no from"),
    ],
)
def test_a_bad_table_is_refused(replace, table, message):
    with pytest.raises(UsageError, match=message):
        replace(transcript((0, 1, "Hi.")), table)

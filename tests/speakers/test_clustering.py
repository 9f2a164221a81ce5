"""The logic between the models and the record, on made-up voices."""

import numpy as np
import pytest

from beam_whisper import Segment, Word
from beam_whisper._core.speakers import Count
from beam_whisper._diarizer import diarization, pieces, prints
from beam_whisper._diarizer.diarization import Diarization
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._stages.speakers import by_voice
from tests.helpers import transcript


def talk(who, channel=0):
    """A piece of 1.5 s every 2.5 s. The segmentation is right about each chunk."""
    random, who = np.random.default_rng(channel), np.array(who)
    steps = np.arange(len(who)) // 2
    starts = np.arange(len(who)) * 2.5
    tracks = np.stack([steps, steps + 1], 1) * pieces.VOICES + (who % 3)[:, None]
    voices = np.random.default_rng(7).normal(size=(who.max() + 1, 96))
    values = voices[who] + random.normal(size=(len(who), 96))
    found = Pieces(np.stack([starts, starts + 1.5], 1), tracks, values[:, :64], values[:, 64:])
    return found.placed(0, channel)


def taking_turns(people, count):
    return np.random.default_rng(1).choice(people, count // 3).repeat(3)


def in_order(labels):
    first = {}
    return [first.setdefault(label, len(first)) for label in labels]


@pytest.mark.parametrize("people", [1, 2, 5])
def test_the_number_of_speakers_is_found(people):
    who = taking_turns(people, 150)
    assert in_order(diarization.diarize([talk(who)], Count()).speakers) == in_order(who)


@pytest.mark.parametrize(
    ("people", "count", "expected"),
    [(1, "2", 2), (1, "3-5", 3), (4, "2", 2), (4, "2-3", 3), (3, "2-6", 3), (2, "9", 9)],
)
def test_a_given_number_is_kept_to(people, count, expected):
    found = diarization.diarize([talk(taking_turns(people, 90))], Count.of(count))
    assert len(set(found.speakers)) == expected


@pytest.mark.parametrize("length", [1, 2, 3])
def test_more_speakers_may_be_asked_for_than_there_are_pieces(length):
    assert len(diarization.diarize([talk([0] * length)], Count(5, 5)).speakers) == length


def test_speakers_keep_their_numbers_through_a_long_recording(monkeypatch):
    monkeypatch.setattr(diarization, "_SECTION_PIECES", 120)
    casts = ([0, 1], [1, 2], [3], [0, 2])
    who = np.concatenate([taking_turns(cast, 120) for cast in casts])
    blocks = map(talk(who).only, np.split(np.arange(len(who)), 8))
    assert in_order(diarization.diarize(blocks, Count()).speakers) == in_order(who)


def test_alike_voices_that_were_told_apart_stay_apart_while_one_is_silent(monkeypatch):
    monkeypatch.setattr(diarization, "_SECTION_PIECES", 120)
    monkeypatch.setattr(diarization, "_EXAMPLES", 9)
    # Prints of the made-up voices, with so much in common that their cosine is about 0.67.
    monkeypatch.setattr(
        prints, "_whitening", lambda: (np.eye(64, 184), 8.7 * np.eye(64, 184).sum(0))
    )
    who = np.concatenate([taking_turns([0, 1], 120), [0] * 120])
    both = talk(who)
    # The longest pieces are the examples. In a real section, those are seldom neighbours.
    spans = both.spans + [0, 0.01] * np.random.default_rng(0).random((len(who), 1))
    both = both._replace(spans=spans, embeddings=both.embeddings + 10)
    blocks = map(both.only, np.split(np.arange(len(who)), 2))
    assert in_order(diarization.diarize(blocks, Count()).speakers) == in_order(who)


def test_alike_voices_on_two_channels_are_two_speakers():
    found = diarization.diarize([talk([0] * 60), talk([0], channel=1)], Count())
    assert in_order(found.speakers) == [0] * 60 + [1]


@pytest.mark.parametrize("extra", [1, pieces.STEP, 23 * pieces.STEP + 900, 50 * pieces.STEP])
def test_blocks_hold_every_sample_once(extra):
    samples = np.arange(1, extra + 1, dtype=np.float32)[:, None]
    blocks = list(pieces.with_context(np.array_split(samples, 7)))
    cores = [block[pieces.STEP : -pieces.STEP - pieces.OVERHANG] for _, block in blocks]
    assert [core[0, 0] for core in cores] == [steps * pieces.STEP + 1 for steps, _ in blocks]
    assert np.array_equal(np.trim_zeros(np.concatenate(cores)[:, 0]), samples[:, 0])


def numbered(turns, *segments):
    spans, speakers = np.array([turn[:2] for turn in turns]), np.array([t[2] for t in turns])
    found = Diarization(spans, np.zeros_like(speakers), speakers, np.ones(len(turns)))
    return by_voice.numbered(transcript(*segments), Count(), lambda *_: found)


def timed(text, words=None):
    words = [Word(at / 2, at / 2 + 0.5, word) for at, word in enumerate(words or text.split())]
    return Segment(0, words[-1].end, text, words=tuple(words), language="en")


def test_a_segment_breaks_where_the_speaker_changes():
    result = numbered(
        [(0, 2, 7), (2, 2.4, 3), (2.5, 4, 7)], timed("Is it still sore? Yes. And at night?")
    )
    assert [(s.start, s.end, s.speaker, s.text, len(s.words)) for s in result.segments] == [
        (0, 2, "S1", "Is it still sore?", 4),
        (2, 2.5, "S2", "Yes.", 1),
        (2.5, 4, "S1", "And at night?", 3),
    ]
    assert result.text == "Is it still sore? Yes. And at night?"


def test_a_murmur_within_a_sentence_takes_no_word():
    result = numbered([(0, 1, 0), (1, 1.4, 1), (1.5, 3, 0)], timed("It hurts when I climb stairs."))
    assert [segment.speaker for segment in result.segments] == ["S1"]


def test_text_without_spaces_breaks_between_characters():
    result = numbered([(0, 1, 0), (1, 2, 1)], timed("你好。再见。", ["你", "好。", "再", "见。"]))
    assert [segment.text for segment in result.segments] == ["你好。", "再见。"]


def test_a_corrected_text_is_left_whole():
    corrected = timed("Hello, Ann. Hi there, Bo.", ["Hello,", "and.", "Hi", "there,", "Bo."])
    [segment] = numbered([(0, 1, 0), (1, 2.5, 1)], corrected).segments
    assert (segment.text, segment.speaker) == (corrected.text, "S1")

import itertools

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_whisper._audio import silero, silero_file
from beam_whisper._audio.cutting import Cutter
from beam_whisper._audio.gain import evened
from beam_whisper._audio.window import FRAME, FRAME_SECONDS, Window, runs
from tests.helpers import speech

stretches = st.lists(st.tuples(st.booleans(), st.integers(1, 1500)), min_size=1, max_size=12)


def cut(is_speech, block=125):
    scores = is_speech.astype(np.float32)
    whole, cutter = Window.unbroken(0, scores.repeat(FRAME) * 0.5, scores), Cutter()
    fed = [cutter.feed(whole[at : at + block], last=False) for at in range(0, len(whole), block)]
    return list(itertools.chain(*fed, cutter.feed(whole[:0], last=True)))


@given(stretches, st.integers(15, 600))
def test_windows_hold_all_speech_once_and_fit_the_model(stretches, block):
    is_speech = np.concatenate([np.full(frames, loud) for loud, frames in stretches])
    windows = cut(is_speech, block)
    covered = np.zeros(len(is_speech), int)
    for window in windows:
        frames = np.round(window.times / FRAME_SECONDS).astype(int)
        covered[frames] += 1
        assert 0 < window.seconds <= 30
        assert np.array_equal(window.samples[::FRAME] > 0, is_speech[frames])
    assert (covered[is_speech] == 1).all()
    assert all(a.end <= b.start + 1e-6 for a, b in itertools.pairwise(windows))


def test_windows_are_full_and_end_in_pauses():
    windows = cut(np.tile(np.r_[np.ones(110, bool), np.zeros(15, bool)], 40))
    assert all(window.seconds > 25 and window.scores[-1] == 0 for window in windows[:-1])


def test_short_pauses_are_shortened_only_to_make_a_window_fit():
    phrase = np.r_[np.ones(100, bool), np.zeros(22, bool)]
    [roomy] = cut(np.tile(phrase, 7))
    [tight] = cut(np.tile(phrase, 8))  # 31.2 s
    assert len(roomy) == 7 * len(phrase)
    assert 29.9 < tight.seconds <= 30
    assert tight.scores.sum() == 800
    assert min(end - start for start, end in runs(tight.scores == 0)) >= 16
    assert not tight.long_pauses()


def test_a_sound_in_a_pause_is_kept_since_it_may_be_a_word():
    scores = np.tile(np.r_[np.ones(100, np.float32), np.zeros(22, np.float32)], 8)
    whole = Window.unbroken(0, np.maximum(scores, 0.3).repeat(FRAME) * 0.5, scores)
    assert sum(map(len, Cutter().feed(whole, last=True))) == len(whole)


def test_the_turns_of_a_call_share_windows_and_keep_their_times():
    turn = np.r_[np.ones(125, bool), np.zeros(250, bool)]  # 4 s of speech, 8 s of silence
    windows = cut(np.tile(turn, 24))
    assert len(windows) == 4
    assert len(windows[0].long_pauses()) >= 5
    second_turn = np.flatnonzero(np.diff(windows[0].scores) > 0)[0] + 1
    start = second_turn * FRAME_SECONDS
    assert windows[0].span(start, start + 4) == pytest.approx((12, 16))


def test_the_rearranged_speech_model_scores_as_the_original_does():
    frames = speech()[: 120 * 576].reshape(120, 576)
    hidden, cell = silero.FIRST_STATE
    inputs = {"input": frames, "h": hidden, "c": cell}
    expected = onnxruntime.InferenceSession(silero_file.path()).run(None, inputs)[0]
    first, state = silero.score(frames[:50], silero.FIRST_STATE)
    scores = np.r_[first, silero.score(frames[50:], state)[0]]
    assert expected.max() > 0.9
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_a_clip_of_thirty_seconds_is_one_window():
    clip = Window.unbroken(0, np.full(30 * 16_000, 0.5, np.float32), np.ones(938, np.float32))
    assert [window.seconds for window in Cutter().feed(clip, last=True)] == [30]


def test_gain_control_brings_a_quiet_speaker_to_the_level_of_a_loud_one():
    voice = speech()[: 120 * FRAME]
    window = evened(Window.unbroken(0, np.r_[voice, voice / 3, voice / 3], np.ones(360)))
    loud, _, quiet = window.samples.reshape(3, -1).std(axis=1)
    assert quiet == pytest.approx(loud, rel=0.1)

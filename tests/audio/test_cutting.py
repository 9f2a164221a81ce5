import itertools

import numpy as np
import onnxruntime
from hypothesis import given
from hypothesis import strategies as st

from beam_whisper._audio import silero
from beam_whisper._audio.cutting import Cutter
from beam_whisper._audio.window import FRAME, FRAME_SECONDS
from tests.helpers import RATE, speech

stretches = st.lists(st.tuples(st.booleans(), st.integers(1, 1500)), min_size=1, max_size=12)


def loudness(samples):
    return (np.abs(samples).reshape(-1, FRAME).max(axis=1) > 0).astype(np.float32)


def cut(is_speech, block=4 * RATE):
    samples = np.repeat(is_speech, FRAME).astype(np.float32) * 0.5
    cutter = Cutter(loudness, None)
    windows = [w for at in range(0, len(samples), block) for w in cutter.feed(samples[at:][:block])]
    return windows + list(cutter.finish())


@given(stretches, st.integers(RATE // 2, 20 * RATE))
def test_windows_hold_all_speech_once_and_fit_the_model(stretches, block):
    is_speech = np.concatenate([np.full(frames, loud) for loud, frames in stretches])
    windows = cut(is_speech, block)
    covered = np.zeros(len(is_speech), int)
    for window in windows:
        first = round(window.start / FRAME_SECONDS)
        covered[first : first + len(window.scores)] += 1
        assert 0 < window.seconds <= 30
        assert np.array_equal(window.samples[::FRAME] > 0, is_speech[first:][: len(window.scores)])
    assert (covered[is_speech] == 1).all()
    assert all(a.end <= b.start + 1e-6 for a, b in itertools.pairwise(windows))


def test_windows_are_full_and_end_in_pauses():
    windows = cut(np.tile(np.r_[np.ones(110, bool), np.zeros(15, bool)], 40))
    assert all(window.seconds > 25 and window.scores[-1] == 0 for window in windows[:-1])


def test_the_rearranged_speech_model_scores_as_the_original_does():
    frames = speech()[: 120 * 576].reshape(120, 576)
    hidden, cell = silero.FIRST_STATE
    inputs = {"input": frames, "h": hidden, "c": cell}
    expected = onnxruntime.InferenceSession(silero.MODEL_FILE).run(None, inputs)[0]
    first, state = silero.score(frames[:50], silero.FIRST_STATE)
    scores = np.r_[first, silero.score(frames[50:], state)[0]]
    assert expected.max() > 0.9
    np.testing.assert_allclose(scores, expected, atol=1e-3)

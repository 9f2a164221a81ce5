"""Keeps Whisper from inventing text: it writes something for any sound that it is sent.

The speech detector lets through many barks, cries and tunes, and passes over whispers and song.
Whisper's own no-speech estimate turns away most single words. Each decides where it is reliable.
"""

import itertools
from typing import NamedTuple

import numpy as np

from beam_whisper._aligner.findings import Query
from beam_whisper._audio.window import FRAME, FRAME_SECONDS, VAD_HIGH, Window
from beam_whisper._transcriber.inference import Inference

_PLENTY_SECONDS = 1.5
_MIN_SOUND_SECONDS = 1.5  # of a sound in which the detector found no speech
_MIN_PHRASE_SECONDS = 0.5
# Limits on Whisper's no-speech probability.
_SURELY_SPOKEN, _LIKELY_SPOKEN = 0.15, 0.5
# Limits on the likeliest language's probability. Other sounds are in no language in particular.
_ONE_LANGUAGE, _CLEARLY_ONE_LANGUAGE = 0.8, 0.85
_TONE_BINS, _TONE_SHARE = 10, 0.99


class Verdict(NamedTuple):
    """Masks of a window's frames."""

    transcribe: np.ndarray
    likely_speech: np.ndarray  # worth a warning if it gets no words


def sure_seconds(window: Window) -> float:
    return float((window.scores >= VAD_HIGH).sum()) * FRAME_SECONDS


def is_clear_speech(window: Window) -> bool:
    confident = float(window.confident.sum()) * FRAME_SECONDS
    return confident >= _PLENTY_SECONDS or confident > 0.28 * window.speech_seconds


def no_speech_check(window: Window, inference: Inference) -> Verdict:
    """For a window that is not clear speech. Each sound between its long pauses is judged."""
    verdict = Verdict(np.zeros(len(window), bool), np.zeros(len(window), bool))
    edges = [0, *window.long_pauses(), len(window)]
    sounds = [
        (first, after)
        for first, after in itertools.pairwise(edges)
        for sound in [window[first:after]]
        if (_is_detected(sound) or _is_long(sound)) and not is_tones(sound)
    ]
    if not sounds:
        return verdict
    stretches = [(first * FRAME_SECONDS, after * FRAME_SECONDS) for first, after in sounds]
    alone = len(edges) == 2
    findings = inference.inspect_if_able(Query(window.pcm, stretches=() if alone else stretches))
    for row, (first, after) in enumerate(sounds, 0 if alone else 1):
        sound = window[first:after]
        if findings is None:
            judged = (sure_seconds(sound) >= 0.25,) * 2
        else:
            judged = _judged(sound, findings.no_speech[row], findings.languages[row].max())
        verdict.transcribe[first:after], verdict.likely_speech[first:after] = judged
    if (verdict.transcribe & verdict.likely_speech).any():
        # Someone is speaking on a poor line, and their short replies are the hardest to judge.
        for first, after in sounds:
            verdict.transcribe[first:after] |= window.scores[first:after].max() >= VAD_HIGH
    return verdict


def is_tones(sound: Window) -> bool:
    """Ring, busy and keypad tones, which keep all their power in a few frequencies."""
    whole = sound.samples[: len(sound.samples) // FRAME * FRAME].reshape(-1, FRAME)
    loud = whole[sound.power[: len(whole)] > 0.1 * sound.power.max()]
    if not len(loud) or sure_seconds(sound) > 0.3 * len(loud) * FRAME_SECONDS:
        return False
    power = np.sort(np.square(np.abs(np.fft.rfft(loud * np.hanning(FRAME)))))
    is_tone = power[:, -_TONE_BINS:].sum(axis=1) > _TONE_SHARE * power.sum(axis=1)
    return bool(is_tone.mean() > 0.7)


def _judged(sound: Window, no_speech: float, language: float) -> tuple[bool, bool]:
    """Whether to transcribe it, and whether it is likely speech."""
    is_phrase = sound.speech_seconds >= _MIN_PHRASE_SECONDS
    in_a_language = language >= _CLEARLY_ONE_LANGUAGE
    # For one sound among several, the no-speech probability is now and then high for plain speech.
    if is_phrase and in_a_language:
        return True, True
    if is_phrase and sound.confident.any() and language >= 0.5:
        return True, no_speech < _LIKELY_SPOKEN
    if _is_detected(sound) and no_speech < (0.4 if sure_seconds(sound) > 0.1 else 0.25):
        return True, in_a_language
    if _is_long(sound) and language >= _ONE_LANGUAGE and no_speech < _LIKELY_SPOKEN:
        return no_speech < _SURELY_SPOKEN, in_a_language
    return False, False


def _is_detected(sound: Window) -> bool:
    return sound.speech_seconds >= 0.25 or sound.scores.max() >= VAD_HIGH


def _is_long(sound: Window) -> bool:
    return sound.seconds >= _MIN_SOUND_SECONDS

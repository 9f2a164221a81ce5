"""Finds the speech that Whisper skipped: stretches to which no token of its text attends."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from beam_whisper._aligner.findings import STEP_SECONDS, Findings
from beam_whisper._audio.window import (
    FRAME_SECONDS,
    VAD_HIGH,
    Window,
    bridged,
    frames_in,
    runs,
    speech_mask,
)
from beam_whisper._core.turns import TURN_BREAK_SECONDS
from beam_whisper._transcriber import speech_check, text, timing
from beam_whisper._transcriber.hypothesis import AlignedWord, Hypothesis

# Below this mean log-probability the aligner disagrees with the text, so its attention is noise.
_MIN_ALIGNER_LOGPROB = -5.0
_NEARBY = frames_in(0.6) | 1
# In tokens a second that attend to a frame; transcribed speech has 3 to 6. A gap has fewer than the
# first, but for brief rises up to the second: the word after it attends to each phrase in it.
_MIN_TOKEN_RATE, _STRAY_TOKEN_RATE = 0.9, 1.7
# Of speech. Nearly all shorter gaps are fillers and drawn-out words, and each costs a pass.
_MIN_GAP_SECONDS = {"transcribe": 1.4, "translate": 3.0}
_MIN_TURN_SECONDS = 0.7  # is enough if the gap seems to be someone's whole turn
_OTHER_VOICE = 0.06  # in power, against the window's
_DIGIT_SECONDS = 0.45
_SAME_WORD_SECONDS = 0.4
_BLIP = frames_in(0.2)
_MAX_SHIFT_SECONDS = 1.1
_FEW_LETTERS_A_SECOND = 10
_STRAY_LETTERS_A_SECOND = 8
_MIN_REPLY = frames_in(0.3)  # of confident speech, as in a yes or a no
_FAINT = 0.02  # in power, against the window's loud speech


def is_suspect(hypothesis: Hypothesis) -> bool:
    """Whether speech may well be missing, by what can be told without the aligner."""
    window = hypothesis.window
    power = window.power[window.scores >= VAD_HIGH]
    second = frames_in(1)
    if len(power) < 2 * second:
        return False
    levels = np.convolve(power, np.ones(2 * second), "valid")
    sure = speech_check.sure_seconds(window)
    return (
        text.letters(hypothesis.text) < _FEW_LETTERS_A_SECOND * sure
        or levels.min() < _FAINT * levels.max()
    )


def is_reliable(findings: Findings) -> bool:
    return findings.logprob >= _MIN_ALIGNER_LOGPROB


def gaps(
    hypothesis: Hypothesis, findings: Findings, task: str, short_turns: bool = True
) -> np.ndarray:
    """A mask of the window's frames with skipped speech. Each gap runs from pause to pause."""
    window = hypothesis.window
    found = np.zeros(len(window), bool)
    if not is_reliable(findings):
        return found
    rate, sure = _tokens_a_second(hypothesis, findings), window.scores >= VAD_HIGH
    unattended = sure & (rate < _MIN_TOKEN_RATE)
    for start, end in runs(bridged(rate < _STRAY_TOKEN_RATE, _BLIP)):
        inside = bridged(rate[start:end] < _MIN_TOKEN_RATE, _BLIP)
        longest = max((unattended[start:end][a:b].sum() for a, b in runs(inside)), default=0)
        if longest * FRAME_SECONDS < _MIN_TURN_SECONDS:
            continue
        spoken = start + np.flatnonzero(unattended[start:end])
        first, after = _pause_near(window, spoken[0]), _pause_near(window, spoken[-1] + _BLIP)
        is_turn = short_turns and _is_own_turn(window, first, after)
        seconds = min(longest, unattended[first:after].sum()) * FRAME_SECONDS
        found[first:after] |= seconds >= (_MIN_TURN_SECONDS if is_turn else _MIN_GAP_SECONDS[task])
    for start, end in runs(~found) if found.any() else ():
        # What is left beside a gap may be too little to hold a word.
        found[start:end] = (
            sure[start:end].sum() < _BLIP or rate[start:end].sum() * FRAME_SECONDS < 1
        )
    return found


def skipped_turns(aligned: Hypothesis) -> np.ndarray:
    """A mask of the turns that got no words, or only the start of the next turn's sentence.

    Attention does not show these, because the first word after a short turn attends to it.
    """
    window = aligned.window
    found = np.zeros(len(window), bool)
    # In a mix, what lies between shorter pauses is mostly fillers, and not worth a pass.
    breaks = np.flatnonzero(window.skips() > TURN_BREAK_SECONDS).tolist()
    edges = [0, *(breaks if window.channel is None else window.long_pauses()), len(window)]
    if len(edges) == 2:
        return found
    parts = [part for word in aligned.words for part in word.parts or [word]]
    places = np.searchsorted([part.middle for part in parts], [*window.times[edges[:-1]], np.inf])
    speech = speech_mask(window.scores)
    turns = zip(itertools.pairwise(edges), itertools.pairwise(places), strict=True)
    for (first, after), own in turns:
        seconds = speech[first:after].sum() * FRAME_SECONDS
        is_long = seconds >= _MIN_TURN_SECONDS and window.scores[first:after].max() >= VAD_HIGH
        if not (is_long or window.confident[first:after].sum() >= _MIN_REPLY):
            continue
        if window.power[first:after].max() < _FAINT * window.power.max():
            continue  # an echo or a distant voice, for which Whisper would invent words
        said = "".join(part.text for part in parts[slice(*own)]).strip()
        is_short = own[1] - own[0] == 1 or text.letters(said) < _STRAY_LETTERS_A_SECOND * seconds
        runs_on = said[-1:].isalpha() and own[1] < len(parts)
        found[first:after] = not said or (is_short and runs_on)
    return found


def says_the_same(again: Hypothesis, aligned: Hypothesis, gaps: np.ndarray) -> bool:
    """Whether the gaps, decoded alone, give the words that were first aligned to them."""
    frames = np.searchsorted(aligned.window.times, [word.middle for word in aligned.words], "right")
    there = itertools.compress(aligned.words, gaps[frames - 1])
    return bool(again.text) and _plain(again.text) == _plain("".join(w.text for w in there))


def new_words(found: Sequence[AlignedWord], known: Sequence[AlignedWord]) -> list[AlignedWord]:
    """The words found in a gap, less those that only repeat a known word at its edge."""

    def is_known(word: AlignedWord) -> bool:
        place = bisect.bisect(known, word.middle, key=lambda each: each.middle)
        return any(
            _plain(other.text) == _plain(word.text)
            and max(other.start - word.end, word.start - other.end) < _SAME_WORD_SECONDS
            for other in known[max(place - 1, 0) : place + 1]
        )

    return [word for word in found if not is_known(word)]


def _plain(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _is_own_turn(window: Window, first: int, after: int) -> bool:
    """Whether these frames are far fainter than the rest, or have long pauses on both sides."""
    power = window.power
    if after > first and power[first:after].mean() < _OTHER_VOICE * power.mean():
        return True
    edges = np.array([0, *window.long_pauses(), len(window)])
    return all(np.abs(edges - frame).min() <= _NEARBY for frame in (first, after))


def _tokens_a_second(hypothesis: Hypothesis, findings: Findings) -> np.ndarray:
    """How much the text attends to the surroundings of each frame."""
    spaced, offsets = " " + hypothesis.text, findings.offsets.tolist()
    rows = np.flatnonzero(timing.lettered(spaced, offsets))
    by_step = findings.attention[rows].sum(axis=0) / STEP_SECONDS
    for row, (start, end) in enumerate(itertools.pairwise([*offsets, len(spaced)])):
        # A token such as 915 takes seconds to say, but attends only to its beginning.
        if digits := sum(map(str.isdigit, spaced[start:end])):
            peak = int(findings.attention[row].argmax())
            by_step[peak : peak + round(digits * _DIGIT_SECONDS / STEP_SECONDS)] += (
                1 / _DIGIT_SECONDS
            )
    middles = (np.arange(len(hypothesis.window)) + 0.5) * FRAME_SECONDS + findings.lag_seconds
    by_frame = np.interp(middles / STEP_SECONDS - 0.5, np.arange(len(by_step)), by_step)
    return np.convolve(np.pad(by_frame, _NEARBY // 2), np.ones(_NEARBY) / _NEARBY, "valid")


def _pause_near(window: Window, frame: int) -> int:
    """The nearest pause, since attention shows a gap's edges only roughly."""
    speech = np.convolve(np.pad(window.scores, (3, 3)), np.ones(6) / 6, "valid")
    speech[[0, -1]] = 0
    distance = np.abs(np.arange(len(speech)) - frame) * FRAME_SECONDS
    return int((speech + np.square(distance / _MAX_SHIFT_SECONDS)).argmin())

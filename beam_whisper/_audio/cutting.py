"""Cuts one channel into full windows, at pauses. Each costs the model 30 s, whatever it holds."""

from collections.abc import Iterator

import numpy as np

from beam_whisper._audio.pauses import LEAD, TAIL, PauseRemover
from beam_whisper._audio.window import (
    FRAME_SECONDS,
    MAX_FRAMES,
    MAX_SHORTENING,
    Window,
    frames_in,
    runs,
    speech_mask,
)
from beam_whisper._core.units import WINDOW_SECONDS

_SEARCH = frames_in(10)
_FULL_PAUSE = 16  # a pause this long likely ends a sentence, and is as good as any
_PAUSE_WORTH = 16  # frames of the window given up for each further frame of pause
_BREAK_SECONDS = 30  # what comes after a longer pause starts a window of its own
# A window may take this much more, if shortening its pauses makes room for it.
_MAX_SQUEEZE = frames_in(5)
_SEEN = MAX_FRAMES + _MAX_SQUEEZE + frames_in(1)  # before a cut is chosen
_KEPT_AFTER_SPEECH, _KEPT_BEFORE_SPEECH = 6, 4
_QUIET = 0.01  # in power, against the speech: anything louder may be a word that the VAD missed


class Cutter:
    """Holds about two windows at most. Talk and other sounds go into separate windows."""

    def __init__(self) -> None:
        self._pauses: PauseRemover | None = None
        self._held: list[Window] = []

    def feed(self, frames: Window, last: bool) -> Iterator[Window]:
        if self._pauses is None:
            self._pauses, self._held = PauseRemover(frames[:0]), [frames[:0]] * 2
        for kind, kept in enumerate(self._pauses.feed(frames, last)):  # talk, then other sounds
            held = self._held[kind] + kept if len(kept) else self._held[kind]
            while end := _end_of_window(held, last):
                yield _squeezed(held, end).levelled()
                held = held[end:]
            self._held[kind] = held


def _end_of_window(held: Window, last: bool) -> int:
    """How many of the held frames make the next window, or 0 if more must be seen first."""
    if not len(held):
        return 0
    seen = held[:_SEEN]
    breaks = np.flatnonzero(seen.skips() > _BREAK_SECONDS)
    if len(breaks) and breaks[0] <= MAX_FRAMES:
        return int(breaks[0])
    if last and held.seconds <= WINDOW_SECONDS:  # a clip of just 30 s ends in half a frame more
        return len(held)
    if not last and len(seen) == len(held):
        return 0
    lengths = np.cumsum(_spare(seen) == 0)[: MAX_FRAMES + _MAX_SQUEEZE]
    most = int(np.searchsorted(lengths, MAX_FRAMES, "right"))
    ends = [*breaks.tolist(), len(held)]
    return ends[0] if ends[0] <= most else best_cut(seen, most - _SEARCH, most, most)


def _squeezed(held: Window, end: int) -> Window:
    """The frames before `end`, with their longest pauses shortened until they fit."""
    window = held[:end]
    if window.seconds <= WINDOW_SECONDS:
        return window
    spare = _spare(held[:_SEEN])[:end]
    kept = np.ones(end, bool)
    kept[np.argsort(spare, kind="stable")[MAX_FRAMES:]] = False
    return window[kept]


def _spare(window: Window) -> np.ndarray:
    """For each frame that its pause can do without: how many such frames it is from the first."""
    speech, ranks = speech_mask(window.scores), np.zeros(len(window), int)
    if not speech.any():
        return ranks
    quiet = window.power <= _QUIET * window.power[speech].mean()
    for start, end in runs(~speech):
        start += _KEPT_AFTER_SPEECH
        if inside := runs(quiet[start : max(end - _KEPT_BEFORE_SPEECH, start)]):
            first, after = max(inside, key=lambda run: run[1] - run[0])
            count = min(after - first, MAX_SHORTENING)
            ranks[start + after - count : start + after] = np.arange(1, count + 1)
    return ranks


def trimmed(window: Window) -> Window:
    """Without more silence at its ends than a cut in the middle of a recording leaves."""
    speech = runs(speech_mask(window.scores))
    return window[max(speech[0][0] - LEAD, 0) : speech[-1][1] + TAIL]


def best_cut(window: Window, low: int, high: int, ideal: int) -> int:
    """The frame in low..high at which to cut: a long pause near the ideal, else a quiet spot."""
    skipped = window.skips() / FRAME_SECONDS
    choices = []
    for start, end in runs(~speech_mask(window.scores)):
        missing = skipped[start : end + 1]
        middle = start + int(missing.argmax()) if missing.max() > 0.5 else (start + end) // 2
        if low <= (cut := min(middle, high)) and start < high:
            length = min(end - start + round(missing.sum()), _FULL_PAUSE)
            choices.append((length * _PAUSE_WORTH - abs(cut - ideal), cut))
    if choices:
        return max(choices)[1]
    power = np.convolve(np.pad(window[low:high].power, 2, "edge"), np.ones(5), "valid")
    distance = np.abs(np.arange(low, low + len(power)) - ideal) / _SEARCH
    return low + int(np.argmin((power + 1e-12) * (1 + 4 * distance)))

"""Puts short clips into one window, and gives each its own words back or none at all."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_whisper._audio.cutting import MAX_FRAMES
from beam_whisper._audio.window import FRAME, FRAME_SECONDS, Window
from beam_whisper._server.protocol import Reply
from beam_whisper._transcriber import guard, hearing
from beam_whisper._transcriber.alignment import AlignedWord
from beam_whisper._transcriber.hearing import Heard
from beam_whisper._transcriber.network import STEP_SECONDS
from beam_whisper._transcriber.segments import tokens_by_word

MAX_CLIP_SECONDS = 22
_GAP_SECONDS = 1.0  # between one clip's speech and the next's, quiet margins included
_MIN_GAP_FRAMES = 8
_MAX_CLIPS = 12
_EDGE_WORDS = 2
_MIN_OWN_ATTENTION = 0.7
_LETTERS_A_SECOND = (9, 30)


def plan(clips: Sequence[Window]) -> list[list[int]]:
    """Which clips share a window: the longest first, each in the first window with room."""
    packs: list[list[int]] = []
    used: list[int] = []
    for index in sorted(range(len(clips)), key=lambda index: -_footprint(clips[index])):
        size = _footprint(clips[index])
        roomy = (n for n, pack in enumerate(packs) if len(pack) < _MAX_CLIPS)
        chosen = next((n for n in roomy if used[n] + size <= MAX_FRAMES), len(packs))
        if chosen == len(packs):
            packs.append([])
            used.append(0)
        packs[chosen].append(index)
        used[chosen] += size
    return packs


class Pack:
    def __init__(self, clips: Sequence[Window]) -> None:
        self._clips = clips
        edges = list(itertools.accumulate(map(_footprint, clips), initial=0))
        samples = np.zeros(edges[-1] * FRAME, np.int16)
        scores = np.zeros(edges[-1], np.float32)
        self._starts = []
        for clip, edge in zip(clips, edges, strict=False):
            at = edge + _padding(clip.scores)
            # A quiet clip among loud ones would be passed over as background.
            gain = 16_000 / max(int(np.abs(clip.samples.astype(np.int32)).max()), 1)
            samples[at * FRAME : at * FRAME + len(clip.samples)] = clip.samples * gain
            scores[at : at + len(clip.scores)] = clip.scores
            self._starts.append(at * FRAME_SECONDS)
        self._edges = np.array(edges) * FRAME_SECONDS
        self.window = Window(0.0, samples, scores)

    def unpack(
        self, reply: Reply, words: Sequence[AlignedWord]
    ) -> list[tuple[Heard, list[AlignedWord]] | None]:
        """Each clip's words, or None for a clip that must be done again alone."""
        middles = [(word.start + word.end) / 2 for word in words]
        owners = np.searchsorted(self._edges[1:-1], middles).tolist()
        shares = [
            [at for at, owner in enumerate(owners) if owner == number]
            for number in range(len(self._clips))
        ]
        doubted: set[int] = set()
        for number, share in enumerate(shares):
            if not self._fits(number, "".join(words[at].text for at in share)):
                doubted.add(number)
            # Two witnesses must agree on a word at a border: its time, and its own attention.
            for at in share[:_EDGE_WORDS] + share[-_EDGE_WORDS:]:
                attention = self._attention_by_clip(words[at])
                if attention[number] < _MIN_OWN_ATTENTION:
                    attention[number] = 0
                    doubted |= {number, int(attention.argmax())}
        tokens = tokens_by_word(reply, words)
        return [
            None
            if number in doubted
            else self._own(number, [words[at] for at in share], [tokens[at] for at in share])
            for number, share in enumerate(shares)
        ]

    def _fits(self, number: int, text: str) -> bool:
        """Too little text means words were skipped or given away; too much, some were taken."""
        clip, count = self._clips[number], hearing.letters(text.strip())
        fewest, most = _LETTERS_A_SECOND
        return max(1, fewest * guard.sure_seconds(clip)) <= count <= most * clip.speech_seconds

    def _attention_by_clip(self, word: AlignedWord) -> np.ndarray:
        totals = np.add.reduceat(word.attention, (self._edges[:-1] / STEP_SECONDS).astype(int))
        return totals / max(totals.sum(), 1e-9)

    def _own(
        self, number: int, words: list[AlignedWord], tokens: list[Sequence[tuple[int, float]]]
    ) -> tuple[Heard, list[AlignedWord]]:
        clip = self._clips[number]

        def moved(seconds: float) -> float:
            return clip.start + min(max(seconds - self._starts[number], 0), clip.seconds)

        text = "".join(word.text for word in words)
        reply = Reply(text, tokens=list(itertools.chain(*tokens)))
        timed = [replace(word, start=moved(word.start), end=moved(word.end)) for word in words]
        return Heard(clip, text.strip(), reply), timed


def _padding(scores: np.ndarray) -> int:
    """Silence to put before these frames, so that half the gap precedes their speech."""
    quiet = int(np.argmax(scores >= 0.5))
    return max(round(_GAP_SECONDS / 2 / FRAME_SECONDS) - quiet, _MIN_GAP_FRAMES // 2)


def _footprint(clip: Window) -> int:
    return _padding(clip.scores) + len(clip.scores) + _padding(clip.scores[::-1])

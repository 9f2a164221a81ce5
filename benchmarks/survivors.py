"""Which words of a transcript stand for a dialogue's marked words, however Whisper wrote them.

It shares nothing with the rules of redaction.
"""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.redaction_text import MARKED, TELLS_NOTHING, Outcome, kept, words

_Mark = re.Match[str]


class Other(NamedTuple):
    """A word that was not removed."""

    was_right: bool  # as the script has it
    is_back: bool


def outcomes(script: str, heard: str, redacted: str) -> Iterator[Outcome]:
    """One that Whisper did not write at all is left out."""
    said, stays = words(heard), kept(heard, redacted)
    found: dict[_Mark, list[int]] = {}
    for at, mark in _owners(script, said):
        if mark:
            found.setdefault(mark, []).append(at)
    for mark, own in found.items():
        left = [said[at] for at in own if stays[at]]
        is_right = len(left) == len(own) if mark[1] == "keep" else TELLS_NOTHING.issuperset(left)
        written = " ".join(said[at] if stays[at] else f"<{said[at]}>" for at in own)
        yield Outcome(mark[1], is_right, mark[2], written)


def heard_again(
    script: str, heard: str, redacted: str, again: str
) -> tuple[list[str], list[Other]]:
    """From a silenced copy: the removed words that came back, and what became of the others."""
    said, stays, later = words(heard), kept(heard, redacted), words(again)
    places = [at for at, is_kept in enumerate(stays) if is_kept]
    others = [said[at] for at in places]
    telling = set(said) - set(others) - TELLS_NOTHING
    right, back = _matched(said, words(MARKED.sub(r"\2", script))), _matched(others, later)
    leaked = [word for word in later if word in telling]
    return leaked, [Other(at in right, number in back) for number, at in enumerate(places)]


def _matched(own: Sequence[str], other: Sequence[str]) -> set[int]:
    blocks = _matcher(own, other).get_matching_blocks()
    return {at for block in blocks for at in range(block.a, block.a + block.size)}


def _owners(script: str, said: Sequence[str]) -> Iterator[tuple[int, _Mark | None]]:
    """A word that was written otherwise goes with the most alike of those in its place."""
    labelled: list[tuple[str, _Mark | None]] = []
    done = 0
    for mark in MARKED.finditer(script):
        labelled += [(word, None) for word in words(script[done : mark.start()])]
        labelled += [(word, mark) for word in words(mark[2])]
        done = mark.end()
    labelled += [(word, None) for word in words(script[done:])]
    matcher = _matcher([word for word, _ in labelled], said)
    for how, left, right, first, stop in matcher.get_opcodes():
        for at in range(first, stop):
            if how == "equal":
                yield at, labelled[left + at - first][1]
                continue
            place = left + (at - first + 0.5) / (stop - first) * (right - left) - 0.5
            near = range(left, right) or range(max(left - 1, 0), min(left + 1, len(labelled)))
            merit = {n: _likeness(said[at], labelled[n][0]) - abs(n - place) / 10 for n in near}
            yield at, labelled[max(merit, key=merit.__getitem__)][1]


def _likeness(word: str, other: str) -> float:
    return _matcher(word, other).ratio() + (word[0].isdigit() == other[0].isdigit()) / 2


def _matcher(left: Sequence[str], right: Sequence[str]) -> difflib.SequenceMatcher[str]:
    return difflib.SequenceMatcher(None, left, right, autojunk=False)

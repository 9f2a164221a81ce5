"""Which words of a transcript stand for a dialogue's marked words, however Whisper wrote them.

It shares nothing with the rules of redaction.
"""

import difflib
import re
from collections.abc import Iterator, Sequence

from benchmarks.redaction_text import MARKED, TELLS_NOTHING, Outcome, kept, words

_Mark = re.Match[str]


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


def heard_again(heard: str, redacted: str, again: str) -> tuple[list[str], int, int]:
    """From a silenced copy: removed words that came back, and how many of how many others did."""
    said, stays, later = words(heard), kept(heard, redacted), words(again)
    others = [word for word, is_kept in zip(said, stays, strict=True) if is_kept]
    removed = {word for word, is_kept in zip(said, stays, strict=True) if not is_kept}
    leaked, back = [], 0
    for how, _, _, first, stop in _matcher(others, later).get_opcodes():
        if how == "equal":
            back += stop - first
        else:
            leaked += [w for w in later[first:stop] if w in removed - TELLS_NOTHING - set(others)]
    return leaked, back, len(others)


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

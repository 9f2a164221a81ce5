"""How much `--redact all` removes of the details in written dialogues, and of ordinary words.

python -m benchmarks.redaction_text [--set development] [--one_voice] [--show]

A line of dialogues/*.txt is a call: "|" parts its turns, and "{kind words}" marks a detail, or with
the kind "keep" what must stay. The rules alone get `development` right; `hard` needs the models, or
is still missed. `spoken` is for redaction.py.
Before you change the rules, write a new `held-out`, and move the old one to the other sets.
"""

import argparse
import collections
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from beam_whisper import Segment, Transcript, Word
from beam_whisper._core.settings import Settings
from beam_whisper._stages.redaction import redacted
from beam_whisper._stages.stage import ModelCache

SETS = ("development", "hard", "spoken", "held-out")
MARKED = re.compile(r"\{(\w+) (.*?)\}")
_WORD = re.compile(r"[^\W_]+(?:'[st]\b)?")
TELLS_NOTHING = frozenset({"the", "of", "on", "in", "at", "and"})


class Outcome(NamedTuple):
    kind: str
    is_right: bool
    words: str
    redacted: str


def lines(name: str) -> list[str]:
    text = (Path(__file__).with_name("dialogues") / f"{name}.txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def call(line: str, has_sides: bool = True) -> Transcript:
    """Two words a second."""
    segments, now = [], 0.0
    for number, turn in enumerate(MARKED.sub(r"\2", line).split(" | ")):
        words = [Word(now + at / 2, now + at / 2 + 0.5, w) for at, w in enumerate(turn.split())]
        channel = number % 2 if has_sides else None
        segments.append(Segment(now, words[-1].end, turn, words=tuple(words), channel=channel))
        now = words[-1].end + 1
    return Transcript(
        id="",
        source=None,
        transcribed_at="",
        duration=now,
        speech_seconds=now,
        language="en",
        model="",
        text=" ".join(segment.text for segment in segments),
        segments=tuple(segments),
    )


def kept(text: str, redacted: str) -> list[bool]:
    """For each word of `text`. The stretches between the marks are found in it, in their order."""
    stretches = re.split(r"\[[A-Z]+\]", redacted)
    found = re.fullmatch(".+?".join(f"({re.escape(part)})" for part in stretches), text)
    assert found
    spans = [found.span(number + 1) for number in range(len(stretches))]
    return [
        any(start <= word.start() < end for start, end in spans) for word in _WORD.finditer(text)
    ]


def outcomes(line: str, result: str) -> Iterator[Outcome]:
    """A detail is gone if no word of it is left, under whichever mark."""
    line = line.replace(" | ", " ")
    stays = kept(MARKED.sub(r"\2", line), result)
    for match in MARKED.finditer(line):
        first = len(_WORD.findall(MARKED.sub(r"\2", line[: match.start()])))
        own = list(zip(_WORD.findall(match[2].lower()), stays[first:], strict=False))
        is_gone = not any(is_left and word not in TELLS_NOTHING for word, is_left in own)
        is_right = all(is_left for _, is_left in own) if match[1] == "keep" else is_gone
        yield Outcome(match[1], is_right, match[2], result)


def report(found: Iterable[Outcome], show: bool) -> None:
    by_kind = collections.defaultdict(list)
    for outcome in found:
        by_kind[outcome.kind].append(outcome.is_right)
        if show and not outcome.is_right:
            print(f"{outcome.kind} {outcome.words!r}: {outcome.redacted}")
    for kind, own in sorted(by_kind.items()):
        print(f"{kind}: {sum(own)} of {len(own)} ({sum(own) / len(own):.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("--one_voice", action="store_true", help="as in a mono call")
    parser.add_argument("--redact", default="all")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    arguments = parser.parse_args()
    settings, models = Settings.checked({"redact": arguments.redact}, ""), ModelCache()
    found: list[Outcome] = []
    for line in lines(arguments.set):
        result = redacted(call(line, not arguments.one_voice), settings, None, models)
        found += outcomes(line, result.text)
    report(found, arguments.show)


if __name__ == "__main__":
    main()

"""From a stream of samples to who speaks when, a section at a time so that memory stays flat."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from beam_whisper._core.speakers import Count
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._diarizer import clustering
from beam_whisper._diarizer.pieces import STEP, Pieces, with_context
from beam_whisper._diarizer.prints import Prints
from beam_whisper._diarizer.voices import CERTAIN

_SECTION_PIECES = 1500  # about half an hour of talk
_EXAMPLES = 60  # pieces by which a speaker is known in the next section
_STAYING_APART = 6  # log-odds for two speakers whom an earlier section told apart
_MARGIN_SECONDS = 0.2  # between a piece and a word that it touches


class Diarization(NamedTuple):
    """Each array has a row for each piece."""

    spans: np.ndarray
    channels: np.ndarray
    speakers: np.ndarray
    certainties: np.ndarray


class Known(Protocol):
    """What is needed of `people.People`, whose module imports this one."""

    names: tuple[str, ...]

    def who(self, voices: Prints) -> np.ndarray: ...

    def differ(self, voices: Prints) -> np.ndarray: ...


def analysed(
    samples: Iterable[np.ndarray],
    speech: Mapping[int, np.ndarray],
    analyse: Callable[[bytes], Pieces],
) -> Iterator[Pieces]:
    """`speech` has the starts and ends of each channel's words. Other sounds are nobody's voice."""
    for steps, block in with_context(samples):
        whole = np.array([[0, len(block) - 2 * STEP]]) + steps * STEP
        for channel, own in enumerate(block.T):
            if channel in speech and _touch(whole / SAMPLE_RATE, speech[channel]).any():
                pcm = (own * (32767 / max(1, np.abs(own).max()))).round().astype(np.int16)
                pieces = analyse(pcm.tobytes()).placed(steps, channel)
                yield pieces.only(_touch(pieces.spans, speech[channel]))


def diarize(blocks: Iterable[Pieces], count: Count, people: Known | None = None) -> Diarization:
    """Each section is clustered together with examples of the speakers so far.

    The first numbers are those of `people`, in their order, whether they speak or not.
    """
    found = Diarization(np.zeros((0, 2)), np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    examples: list[Pieces] = []  # for each speaker
    for section in _sections(blocks):
        pieces = Pieces.joined([*examples, section])
        sizes = [len(each.spans) for each in examples]
        earlier = np.eye(len(sizes)).repeat(sizes, 0)  # whose each example is
        evidence = functools.partial(_evidence, pieces, earlier, people)
        shares = clustering.cluster(pieces, count, evidence)
        old, new = np.split(shares, [len(earlier)])
        successors = (earlier.T @ old).argmax(1)  # each earlier speaker's new number
        added = Diarization(section.spans, section.channels, new.argmax(1), new.max(1))
        found = found._replace(speakers=successors[found.speakers])
        found = Diarization(*map(np.concatenate, zip(found, added, strict=True)))
        # Examples follow their speaker, so that whoever has earlier pieces still has examples.
        owners = np.concatenate([successors.repeat(sizes), added.speakers])
        examples = [_examples(pieces.only(owners == number)) for number in range(shares.shape[1])]
    if not (people and examples):
        return found
    who = np.concatenate([people.who(Prints.of(each)) for each in examples])
    numbers = np.where(who < 0, len(people.names) + np.arange(len(who)), who)
    return found._replace(speakers=numbers[found.speakers])


def _evidence(
    pieces: Pieces, earlier: np.ndarray, people: Known | None, shares: np.ndarray
) -> np.ndarray:
    """Log-odds that each two speakers differ, from earlier sections and from known voices."""
    holds_earlier = (earlier.T @ shares[: len(earlier)] > earlier.sum(0)[:, None] / 2).any(0)
    found = _STAYING_APART * np.outer(holds_earlier, holds_earlier)
    # Less certain than different channels, which are joined last if the count demands it.
    return found + CERTAIN / 2 * people.differ(Prints.of(pieces, shares)) if people else found


def _sections(blocks: Iterable[Pieces]) -> Iterator[Pieces]:
    held: list[Pieces] = []
    for block in blocks:
        held += [block] if len(block.spans) else []
        if sum(len(each.spans) for each in held) >= _SECTION_PIECES:
            yield Pieces.joined(held)
            held = []
    if held:
        yield Pieces.joined(held)


def _examples(pieces: Pieces) -> Pieces:
    """Long pieces, spread evenly over a speaker's speech."""
    parts = np.array_split(np.arange(len(pieces.spans)), _EXAMPLES)
    rows = [part[pieces.seconds[part].argmax()] for part in parts if len(part)]
    return pieces.only(np.array(rows, int))


def _touch(spans: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """For each span, whether more words have begun by its end than have ended by its start."""
    begun = np.searchsorted(np.sort(speech[:, 0]), spans[:, 1] + _MARGIN_SECONDS)
    return begun > np.searchsorted(np.sort(speech[:, 1]), spans[:, 0] - _MARGIN_SECONDS)

"""Gives each word a speaker. A change is likelier after a sentence or a pause than within one."""

import itertools
from collections.abc import Sequence

import numpy as np

from beam_whisper._core import strings
from beam_whisper._diarizer.diarization import Diarization
from beam_whisper.transcript import Word

# What a change of speaker costs, in seconds of speech that say otherwise.
_WITHIN_CLAUSE, _AFTER_CLAUSE, _AFTER_SENTENCE = 0.7, 0.3, 0.02
_HALVING_PAUSE_SECONDS = 0.5
_REACH_SECONDS = 1.0  # a piece that is further from a word says nothing of it
_NEARNESS = 0.03  # what a piece counts for if it only borders on a word


def speakers_of(words: Sequence[Word], channel: int, found: Diarization) -> list[int]:
    """A speaker for each of one channel's words, by Viterbi's algorithm."""
    own = Diarization(*(array[found.channels == channel] for array in found))
    if not len(own.spans):
        return [-1 - channel] * len(words)  # a number that no other channel has
    speakers, columns = np.unique(own.speakers, return_inverse=True)
    starts, ends = np.ascontiguousarray(own.spans.T)
    reached = np.maximum.accumulate(ends)
    scores = np.zeros(len(speakers))
    # For each word: whose best path comes from another speaker, and who that speaker is.
    changes = np.zeros((len(words), len(speakers)), bool)
    leaders = np.zeros(len(words), int)
    costs = [0.0, *itertools.starmap(_cost_of_change, itertools.pairwise(words))]
    for at, (word, cost) in enumerate(zip(words, costs, strict=True)):
        leaders[at], changes[at] = scores.argmax(), scores < scores.max() - cost
        scores = np.maximum(scores, scores.max() - cost)
        near = slice(
            reached.searchsorted(word.start - _REACH_SECONDS),
            starts.searchsorted(word.end + _REACH_SECONDS),
        )
        overlaps = np.minimum(ends[near], word.end) - np.maximum(starts[near], word.start)
        evidence = overlaps.clip(0) + _NEARNESS * (1 + overlaps / _REACH_SECONDS).clip(0, 1) ** 2
        scores += np.bincount(columns[near], evidence * own.certainties[near], len(speakers))
    path = [int(scores.argmax())]
    for at in range(len(words) - 1, 0, -1):
        path.append(leaders[at] if changes[at, path[-1]] else path[-1])
    return speakers[path[::-1]].tolist()


def _cost_of_change(word: Word, following: Word) -> float:
    if strings.ends_sentence(word.word):
        return _AFTER_SENTENCE
    pause = max(0.0, following.start - word.end)
    cost = _AFTER_CLAUSE if strings.ends_clause(word.word) else _WITHIN_CLAUSE
    return max(_AFTER_SENTENCE, cost / 2 ** (pause / _HALVING_PAUSE_SECONDS))

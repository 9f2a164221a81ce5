"""Starts with too many speakers, and joins the two most alike until the rest are clearly apart."""

from collections.abc import Callable

import numpy as np
from scipy.cluster import hierarchy

from beam_whisper._core.speakers import Count
from beam_whisper._diarizer import prints
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._diarizer.prints import Prints
from beam_whisper._diarizer.voices import Voices

# From shares, more log-odds that each two speakers are different people.
Evidence = Callable[[np.ndarray], np.ndarray]
_PIECES_FOR_A_GROUP = 4
_FEWEST_GROUPS, _MOST_GROUPS = 7, 32
_TELLING_WEIGHT = 0.35
_GROUP_WEIGHT, _GROUP_COSINE = 1, 0.4  # a lighter group joins one that is at least so alike
_MIN_WEIGHT = 0.6  # of a speaker: about a second of speech


def cluster(pieces: Pieces, count: Count, evidence: Evidence | None = None) -> np.ndarray:
    """How likely each piece is to be each speaker's."""
    if len(pieces.spans) < 2:
        return np.ones((len(pieces.spans), 1))
    voices = Voices(pieces)
    number = np.clip(voices.weights.sum() // _PIECES_FOR_A_GROUP, _FEWEST_GROUPS, _MOST_GROUPS)
    shares = _groups(voices, max(number, 2 * count.least))
    if prints.can_be_made(pieces):
        shares = _gathered(pieces, shares, count.least)
    while shares.shape[1] > count.least:
        refined = voices.refined(shares)
        if (slight := _too_slight(voices, refined)) is not None:
            shares = np.delete(refined, slight, 1)
            continue
        separations = voices.separations(refined) + (evidence(refined) if evidence else 0)
        if separations.min() > 0 and shares.shape[1] <= count.most:
            return refined
        kept, joined = np.unravel_index(separations.argmin(), separations.shape)
        refined[:, kept] += refined[:, joined]
        shares = np.delete(refined, joined, 1)
    refined = voices.refined(shares)
    # Asked for more speakers than it can hear, refining leaves some without a piece.
    is_enough = len(set(refined.argmax(1))) == count.least
    return refined if is_enough else _groups(voices, count.least)


def _groups(voices: Voices, number: int) -> np.ndarray:
    """By Ward's method. Pieces that are too short to tell by are in no group."""
    weights = voices.weights[:, 0]
    telling = weights >= min(_TELLING_WEIGHT, np.median(weights))
    telling[(voices.channels * voices.weights).argmax(0)] = True
    if telling.sum() < max(number, 2):
        telling[:] = True
    tree = hierarchy.ward(voices.smoothed()[telling])
    groups = hierarchy.fcluster(tree, number, "maxclust") - 1
    shares = np.zeros((len(weights), groups.max() + 1))
    shares[telling, groups] = 1
    return shares


def _gathered(pieces: Pieces, shares: np.ndarray, least: int) -> np.ndarray:
    """Refining scatters groups of a piece or two, so each first joins its nearest."""
    while shares.shape[1] > least:
        own = Prints.of(pieces, shares)
        channel = pieces.channels[shares.argmax(0)]
        cosines = own.cosines(own) - np.diag([np.inf] * len(channel))
        cosines[(own.weights >= _GROUP_WEIGHT)[:, None] | (channel[:, None] != channel)] = -np.inf
        if cosines.max() < _GROUP_COSINE:
            break
        joined, kept = np.unravel_index(cosines.argmax(), cosines.shape)
        shares[:, kept] += shares[:, joined]
        shares = np.delete(shares, joined, 1)
    return shares


def _too_slight(voices: Voices, shares: np.ndarray) -> int | None:
    """A speaker with too little speech to be known by, unless a channel has no other."""
    weights = (shares * voices.weights).T @ voices.channels
    totals = weights.sum(1)
    totals[weights.argmax(0)] = np.inf
    return int(totals.argmin()) if totals.min() < _MIN_WEIGHT else None

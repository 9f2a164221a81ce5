"""A recording's pieces as points, and the arithmetic on groups of them.

A grouping is an array of `shares`, shaped (pieces, speakers), whose rows add up to 1.
"""

import numpy as np
from scipy import ndimage, sparse, special

from beam_whisper._diarizer import prints
from beam_whisper._diarizer.pieces import VOICES, Pieces

CERTAIN = 1000  # log-odds
_CEPSTRUM_SHARE = 0.2  # of the distance between two pieces. The embedding has the rest
_CHANNEL_DISTANCE = 10
_PRECISION = 70  # of a full piece's position, along any one direction
_TRUST_IN_TRACKS = 0.6  # how often two pieces of one track are taken to have one speaker
_MAX_DOUBT = 0.6  # the most that is taken off the distance to a speaker with few pieces
_ROUNDS = 2
_EMPTY_WEIGHT = 0.05  # keeps a speaker with no other piece from a division by zero
_SLIGHT_SHARE = 0.04  # of the speech. A speaker with less must differ by more
# For encoders that have no prints. The priors keep a few odd pieces from passing for a speaker.
_PRIOR_PIECES, _PRIOR_SPREAD = 2, 0.035
_PRIOR_SECONDS, _PRIOR_CONTRAST = 1, 0.4


class Voices:
    def __init__(self, pieces: Pieces) -> None:
        self.weights = pieces.weights[:, None]
        self.channels = np.unique(pieces.channels) == pieces.channels[:, None]
        self.points = np.hstack([_points(pieces, self.weights), self.channels * _CHANNEL_DISTANCE])
        self._pieces = pieces
        self._has_prints = prints.can_be_made(pieces)
        self._seconds = pieces.seconds[:, None]
        chunks, places = np.unique(pieces.tracks // VOICES, return_inverse=True)
        self._tracks = (places * VOICES + pieces.tracks % VOICES).T
        count = len(self.points)
        self._members = [
            sparse.csr_array((np.ones(count), (own, range(count))), (len(chunks) * VOICES, count))
            for own in self._tracks
        ]
        self._either = self._members[0] + self._members[1]

    def smoothed(self) -> np.ndarray:
        """Each point, drawn towards those that the segmentation heard as the same voice."""
        weighted = np.hstack([self.points * self.weights, self.weights])
        sums = weighted + self._either.T @ (self._either @ weighted) / 2
        return sums[:, :-1] / sums[:, -1:]

    def refined(self, shares: np.ndarray) -> np.ndarray:
        """Each piece goes to the nearest speaker, unless the others in its tracks outvote it."""
        for _ in range(_ROUNDS):
            fit = self._fit(shares)
            told = np.zeros((2, *fit.shape))  # the votes of the other pieces in each of its tracks
            for _ in range(_ROUNDS):
                votes = _doubted(fit + told[::-1])
                totals = self._members[0] @ votes[0] + self._members[1] @ votes[1]
                told = _doubted(totals[self._tracks] - votes)
            shares = special.softmax(fit + told.sum(0), -1)
        return shares

    def separations(self, shares: np.ndarray) -> np.ndarray:
        """For each two speakers, the log-odds that they are different people."""
        found = self._by_prints(shares) if self._has_prints else self._by_spread(shares)
        channel = (shares.T @ self.channels).argmax(1)
        return found + CERTAIN * (channel[:, None] != channel) + np.diag([np.inf] * len(found))

    def _by_prints(self, shares: np.ndarray) -> np.ndarray:
        """The numbers are from a logistic regression on the joins made in tuning recordings."""
        own = prints.Prints.of(self._pieces, shares)
        noise = own.noise[:, None] + own.noise
        unlike = (0.7 - own.cosines(own)) / (1 + 2 * noise)
        # People take turns, while a person who moves is in one place for a long time.
        together, apart = self._seconds_together(shares)
        alternating = together / (together + 6)
        # The segmentation also takes a change of surroundings for a change of speaker.
        moved = np.linalg.norm(own.surroundings[:, None] - own.surroundings, axis=-1)
        told_apart = apart / (together + 3) * (0.5 - moved)
        # Short pieces resemble each other, whoever speaks.
        fullness = (shares * self.weights**2).sum(0) / own.weights
        short = 1 - np.sqrt(np.outer(fullness, fullness))
        # In a long recording, some odd moments of one voice are bound to sound alike.
        slight = np.log(_SLIGHT_SHARE * own.weights.sum() / own.weights).clip(0)
        evidence = 34 * unlike + 4 * alternating + 20 * told_apart + 6 * short
        return evidence - 2 * np.maximum.outer(slight, slight) - 6.5

    def _by_spread(self, shares: np.ndarray) -> np.ndarray:
        """Goes by ratios within the recording, which mean the same with any encoder."""
        together, apart = self._seconds_together(shares)
        contrasts = (apart + _PRIOR_SECONDS * _PRIOR_CONTRAST) / (together + _PRIOR_SECONDS)
        return 4 * (self._sensitivities(shares) + 1.4 * contrasts - 2.4)

    def _fit(self, shares: np.ndarray) -> np.ndarray:
        """Log-likelihoods. A piece is left out of each mean, or it would stay where it is."""
        mass = shares * self.weights
        sums, rest = mass.T @ self.points, mass.sum(0) - mass + _EMPTY_WEIGHT
        own, products = np.square(self.points).sum(1, keepdims=True), self.points @ sums.T
        lengths = np.square(sums).sum(1) - 2 * mass * products + mass**2 * own
        distances = own - 2 * (products - mass * own) / rest + lengths / rest**2
        return -_PRECISION / 2 * self.weights * (distances - np.minimum(1 / rest, _MAX_DOUBT))

    def _sensitivities(self, shares: np.ndarray) -> np.ndarray:
        """The gap between two speakers over their spread, along the line between their means."""
        mass = shares * self.weights + 1e-9
        sizes = mass.sum(0)[:, None]
        parts = mass / sizes.T
        means = parts.T @ self.points
        products = self.points @ means.T
        own = np.square(self.points).sum(1, keepdims=True)
        left_out = products - (own - products) * parts / (1 - parts + 1e-6)
        centres = (parts * left_out).sum(0)[:, None] - parts.T @ products
        squares = (parts * left_out**2).sum(0)[:, None] + parts.T @ products**2
        variances = squares - 2 * (parts * left_out).T @ products - centres**2
        prior = _PRIOR_SPREAD * np.square(means[:, None] - means).sum(-1)
        variances = (variances * sizes + prior * _PRIOR_PIECES) / (sizes + _PRIOR_PIECES)
        spreads = np.sqrt(variances.clip(1e-9))
        return (centres + centres.T) / (spreads + spreads.T)

    def _seconds_together(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How long each two speakers share a chunk, and how much of that in different tracks."""
        tracks = self._either @ (shares * self._seconds)
        chunks = tracks.reshape(-1, VOICES, tracks.shape[1]).sum(1)
        alike, together = (np.minimum(s[:, None], s[..., None]).sum(0) for s in (tracks, chunks))
        return together, together - alike


def _points(pieces: Pieces, weights: np.ndarray) -> np.ndarray:
    """Scaled so that one voice has a variance of 1, going by neighbours that share a track."""
    linked = (pieces.tracks[1:, :, None] == pieces.tracks[:-1, None]).any((1, 2))
    trust = (linked + 1e-3) * (weights[1:, 0] * weights[:-1, 0]) ** 2

    def variances(values: np.ndarray) -> np.ndarray:
        return np.average(np.diff(values, axis=0) ** 2, 0, trust) / 2 + 1e-9

    raw, cepstra = pieces.embeddings.astype(float), pieces.cepstra.astype(float)
    embeddings = np.sign(raw) * np.sqrt(np.abs(raw) / (np.abs(raw).sum(1, keepdims=True) + 1e-9))
    cepstra /= np.exp(ndimage.uniform_filter1d(np.log(variances(cepstra)), 5, mode="nearest") / 2)
    parts = ((embeddings, 1 - _CEPSTRUM_SHARE), (cepstra, _CEPSTRUM_SHARE))
    points = np.hstack([part * np.sqrt(share / variances(part).sum()) for part, share in parts])
    return points - np.average(points, 0, weights[:, 0])


def _doubted(scores: np.ndarray) -> np.ndarray:
    """Log-likelihoods as a vote, which allows that the track has two speakers."""
    evenly = (1 - _TRUST_IN_TRACKS) / scores.shape[-1]
    return np.log(_TRUST_IN_TRACKS * special.softmax(scores, -1) + evenly)

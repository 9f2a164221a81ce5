"""Knows people by samples of their voices. A wrong name is worse than none."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal

from beam_whisper._core.errors import UsageError
from beam_whisper._core.speakers import Count
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._diarizer import clustering, diarization, prints
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._diarizer.prints import Prints

NOBODY = -1
_MIN_SECONDS = 3  # of speech, in all of a person's samples
_SECOND_VOICE_SECONDS, _SECOND_VOICE_SHARE = 2, 0.15
_TELEPHONE = signal.butter(6, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")
_HIGH_HERTZ, _MIN_HIGH_SHARE = 4600, 2e-5  # of the power, in audio that was never at 8 kHz
# How far a voice may be from a print, as 1 less their cosine. A room makes all voices more
# alike, and a telephone even more.
_WIDE_LIMIT, _ROOM_LIMIT, _NARROW_LIMIT = 0.3, 0.28, 0.17
_MAX_NOISE = 0.6  # that is allowed for. More would let a few words match anyone
# These are multiples of a limit.
_LEAD = 0.15  # over the next nearest person
_STRANGER = 1.3  # from here on, a voice is taken for another's
_MISFILED = 1.6  # between two samples under one name
# The full pieces that it takes to say either.
_STRANGER_WEIGHT, _MISFILED_WEIGHT = 1, 2
_ECHO_SAMPLES, _DIRECT_GAIN = SAMPLE_RATE // 2, 1.4  # a few steps from the microphone


class Sample(NamedTuple):
    """One file's speech."""

    label: str  # for messages
    pieces: Pieces
    in_a_room: Pieces
    by_telephone: Pieces
    is_narrow: bool

    @classmethod
    def of(cls, label: str, samples: np.ndarray, analyse: Callable[[bytes], Pieces]) -> "Sample":
        """Raises `UsageError` unless one person speaks in it."""

        def pieces_of(audio: np.ndarray) -> list[Pieces]:
            whole = {0: np.array([[0, len(audio) / SAMPLE_RATE]])}
            found = diarization.analysed([audio[:, None]], whole, analyse)
            return [block for block in found if len(block.spans)]

        if not (blocks := pieces_of(samples)):
            raise UsageError(f"The voice sample {label} is silent, or has no speech in it.")
        pieces = Pieces.joined(blocks)
        if not prints.can_be_made(pieces):
            raise UsageError("--voices needs both default encoders, not this --speaker_model.")
        _check_one_voice(label, pieces)
        copies = (_in_a_room(samples), _by_telephone(samples))
        in_a_room, by_telephone = (Pieces.joined(pieces_of(each) or blocks) for each in copies)
        return cls(label, pieces, in_a_room, by_telephone, _is_narrow(samples))


class People:
    def __init__(self, samples: Mapping[str, Sequence[Sample]]) -> None:
        """Takes each name's samples. Raises `UsageError`."""
        self.names = tuple(samples)
        self._needs_band = any(all(each.is_narrow for each in own) for own in samples.values())
        known = []
        for number, (name, own) in enumerate(samples.items()):
            _check_person(name, own)
            groups = (
                (_WIDE_LIMIT, [each.pieces for each in own if not each.is_narrow]),
                (_ROOM_LIMIT, [each.in_a_room for each in own if not each.is_narrow]),
                (_NARROW_LIMIT, [each.pieces for each in own if each.is_narrow]),
                (_NARROW_LIMIT, [each.by_telephone for each in own]),
            )
            known += [(Prints.of(Pieces.joined(g)), limit, number) for limit, g in groups if g]
        each_prints, self._limits, owners = zip(*known, strict=True)
        self._prints = Prints(*map(np.concatenate, zip(*each_prints, strict=True)))
        self._firsts = np.searchsorted(owners, range(len(samples)))  # each person's first print

    def comparable(self, pcm: bytes) -> bytes:
        """The audio, cut to a telephone's band if someone has only telephone samples."""
        samples = np.frombuffer(pcm, np.int16)
        if not self._needs_band or _is_narrow(samples):
            return pcm
        return _by_telephone(samples).clip(-32767, 32767).astype(np.int16).tobytes()

    def who(self, voices: Prints) -> np.ndarray:
        """For each voice, its place in `names`, or `NOBODY`."""
        return _nearest(self._distances(voices))

    def differ(self, voices: Prints) -> np.ndarray:
        """For each two voices, whether one is a known person and the other surely is not."""
        distances = self._distances(voices)
        who = _nearest(distances)
        is_another = (distances[:, who] > _STRANGER) | (who != NOBODY)[:, None]
        is_another &= (who[:, None] != who) & (who != NOBODY)
        is_telling = voices.weights >= _STRANGER_WEIGHT
        return (is_another | is_another.T) & is_telling & is_telling[:, None]

    def _distances(self, voices: Prints) -> np.ndarray:
        """From each voice to each person's nearest print, as a multiple of its limit."""
        found = _distances(voices, self._prints) / self._limits
        return np.minimum.reduceat(found, self._firsts, axis=1)


def _distances(voices: Prints, others: Prints) -> np.ndarray:
    """Noise shrinks a cosine, so it is scaled up to what prints of long speech would give."""
    own, theirs = (1 + each.noise.clip(max=_MAX_NOISE) for each in (voices, others))
    return 1 - voices.cosines(others) * np.sqrt(np.outer(own, theirs))


def _nearest(distances: np.ndarray) -> np.ndarray:
    first, second = np.sort(np.pad(distances, ((0, 0), (0, 1)), constant_values=np.inf)).T[:2]
    return np.where((first < 1) & (second - first > _LEAD), distances.argmin(1), NOBODY)


def _by_telephone(samples: np.ndarray) -> np.ndarray:
    """Through 8 kHz as well, since the encoders hear what a filter leaves above 4,000 Hz."""
    narrow = signal.resample_poly(signal.sosfilt(_TELEPHONE, samples), 1, 2)
    return signal.resample_poly(narrow, 2, 1)[: len(samples)]


def _in_a_room(samples: np.ndarray) -> np.ndarray:
    echo = np.random.default_rng(0).normal(size=_ECHO_SAMPLES) * np.logspace(0, -3, _ECHO_SAMPLES)
    response = np.r_[_DIRECT_GAIN, echo / np.linalg.norm(echo)]
    return signal.fftconvolve(samples, response)[: len(samples)]


def _is_narrow(samples: np.ndarray) -> bool:
    hertz, power = signal.welch(samples, SAMPLE_RATE, nperseg=min(512, len(samples)))
    return bool(power[hertz > _HIGH_HERTZ].sum() < _MIN_HIGH_SHARE * power.sum())


def _check_one_voice(label: str, pieces: Pieces) -> None:
    seconds = pieces.seconds @ clustering.cluster(pieces, Count())
    others = seconds.sum() - seconds.max()
    if others >= max(_SECOND_VOICE_SECONDS, _SECOND_VOICE_SHARE * seconds.sum()):
        raise UsageError(
            f"The voice sample {label} sounds like two or more people. "
            "Give a stretch in which one person speaks alone, in their usual voice."
        )


def _check_person(name: str, own: Sequence[Sample]) -> None:
    if (seconds := sum(each.pieces.seconds.sum() for each in own)) < _MIN_SECONDS:
        raise UsageError(
            f"The voice sample {', '.join(each.label for each in own)} is too short: {name} "
            f"speaks for {seconds:.1f} s. Give at least {_MIN_SECONDS} s of speech, or better 20."
        )
    voices = [(each, Prints.of(each.pieces)) for each in own]
    telling = [(each, voice) for each, voice in voices if voice.weights[0] >= _MISFILED_WEIGHT]
    for (one, voice), (other, others) in itertools.combinations(telling, 2):
        is_far = _distances(voice, others) > _MISFILED * _WIDE_LIMIT
        if is_far and one.is_narrow == other.is_narrow:
            raise UsageError(
                f"The voice samples {one.label} and {other.label} sound like two people. "
                "Give each person a name of their own."
            )

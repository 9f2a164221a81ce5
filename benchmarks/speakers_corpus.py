"""Conversations in which every word's speaker is known: real ones, and ones made of LibriSpeech."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import signal

from beam_whisper import Word
from beam_whisper._core.units import SAMPLE_RATE
from benchmarks import corpus
from pipelines._commands.evaluate.speakers import read_rttm

CONDITIONS = ("clean", "telephone", "room", "moved")
SECONDS = 90
_CASTS = (1, 2, 2, 3, 2, 1, 4, 2, 3, 2)
_SAMPLE_SECONDS = 20
_WORD_SECONDS = 0.33  # where a reference has turns alone
Clip = tuple[np.ndarray, np.ndarray]  # samples, and its words' starts and ends


class Conversation(NamedTuple):
    name: str
    samples: np.ndarray
    words: list[Word]
    who: list[str | None]  # for each word. None where two talk at once


def readers(half: int) -> list[str]:
    """Half 0 is for tuning, and half 1 for measuring."""
    return sorted(corpus.chapter_rows())[half::2]


def made(half: int, condition: str) -> Iterator[Conversation]:
    for number, people in enumerate(_CASTS):
        random = np.random.default_rng([half, CONDITIONS.index(condition), number])
        cast = [str(each) for each in random.choice(readers(half), people, replace=False)]
        yield _conversation(f"{half}-{condition}-{number}", cast, condition, random)


def real() -> Iterator[Conversation]:
    for row in corpus.table("talk"):
        path = corpus.DATA / "talk" / row["file"]
        [turns] = read_rttm([str(path.with_suffix(".rttm"))]).values()
        words: list[tuple[Word, str | None]] = []
        for start, end, who in turns:
            edges = np.linspace(start, end, max(1, round((end - start) / _WORD_SECONDS)) + 1)
            for first, last in itertools.pairwise(edges):
                others = any(a < (first + last) / 2 < b for a, b, name in turns if name != who)
                text = "word." if last == edges[-1] else "word"
                words.append((Word(first, last, text), None if others else who))
        words.sort(key=lambda each: each[0].start)
        yield Conversation(path.stem, corpus.load(path), *map(list, zip(*words, strict=True)))


def sample(reader: str) -> np.ndarray:
    """Clips that are in no conversation."""
    return np.concatenate([samples for samples, _ in _clips(reader)[0]])[
        : _SAMPLE_SECONDS * SAMPLE_RATE
    ]


def telephone(samples: np.ndarray) -> np.ndarray:
    """300 to 3,400 Hz, at 8 kHz in 8-bit µ-law."""
    band = signal.butter(4, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")
    narrow = signal.resample_poly(signal.sosfilt(band, samples), 1, 2)
    narrow *= 0.7 / np.abs(narrow).max()
    levels = np.round(np.log1p(255 * np.abs(narrow)) / np.log(256) * 127) / 127
    heard = np.sign(narrow) * (256**levels - 1) / 255
    return signal.resample_poly(heard, 2, 1).astype(np.float32)


@functools.cache
def _clips(reader: str) -> tuple[list[Clip], list[Clip]]:
    """Those for the reader's sample, and those for conversations."""
    times = collections.defaultdict(list)
    for row in corpus.table("librispeech", "words.tsv"):
        times[row["file"]].append((float(row["start"]), float(row["end"])))
    rows = sorted(corpus.chapter_rows()[reader], key=lambda row: row["file"] in times)
    clips = [
        (corpus.load(corpus.DATA / "librispeech" / row["file"]), np.array(times[row["file"]]))
        for row in rows
    ]
    count = np.cumsum([float(row["seconds"]) for row in rows]).searchsorted(_SAMPLE_SECONDS) + 1
    return clips[:count], [clip for clip in clips[count:] if len(clip[1])]


def _turns(reader: str, random: np.random.Generator) -> Iterator[Clip]:
    """From two words to a whole clip."""
    clips = _clips(reader)[1]
    for at in itertools.cycle(random.permutation(len(clips))):
        samples, times = clips[at]
        times = times[: random.choice([2, 4, 8, 12, 18, 30])]
        start, end = max(0, times[0, 0] - 0.05), times[-1, 1] + 0.03
        part = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        yield part * 0.05 / samples.std(), times - start


def _room(random: np.random.Generator, direct_decibels: float) -> np.ndarray:
    """An impulse response: the direct sound, and a tail that dies away in 0.3 to 0.6 s."""
    length = round(random.uniform(0.3, 0.6) * SAMPLE_RATE)
    tail = random.normal(size=length) * np.logspace(0, -3, length)
    tail = signal.lfilter([1], [1, -random.uniform(0, 0.6)], tail)
    response = np.r_[10 ** (direct_decibels / 20), np.zeros(80), tail / np.linalg.norm(tail)]
    return response / np.linalg.norm(response)


def _conversation(
    name: str, cast: list[str], condition: str, random: np.random.Generator
) -> Conversation:
    """In `moved`, the first person is far from the microphone for every other 20 s."""
    turns = {reader: _turns(reader, random) for reader in cast}
    rooms = {reader: _room(random, random.uniform(3, 12)) for reader in cast}
    far = _room(random, random.uniform(-4, 3)) * random.uniform(0.2, 0.5)
    track = random.normal(0, 1e-3 if condition == "room" else 2e-4, (SECONDS + 30) * SAMPLE_RATE)
    words: list[Word] = []
    who: list[str | None] = []
    at = 0.3
    while at < SECONDS - 3:
        reader = str(random.choice([each for each in cast if [each] != who[-1:]] or cast))
        samples, times = next(turns[reader])
        if condition == "room":
            samples = signal.fftconvolve(samples, rooms[reader])
        elif condition == "moved" and reader == cast[0] and at // 20 % 2:
            samples = signal.fftconvolve(samples, far)
        track[round(at * SAMPLE_RATE) :][: len(samples)] += samples
        texts = ["word"] * (len(times) - 1) + ["word."]
        words += [Word(a, b, text) for (a, b), text in zip(times + at, texts, strict=True)]
        who += [reader] * len(times)
        at = words[-1].end + random.uniform(0.1, 0.9)
    track = track[: round(at * SAMPLE_RATE)].astype(np.float32)
    return Conversation(name, telephone(track) if condition == "telephone" else track, words, who)


def heard_elsewhere(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In a random room, through a random microphone and line."""
    if random.random() < 0.6:
        samples = signal.fftconvolve(samples, _room(random, random.uniform(-8, 12)))[: len(samples)]
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE) + 1
    decibels = np.interp(np.log(hertz), np.linspace(4.4, 9, 7), random.normal(0, 3, 7))
    gains = 10 ** (decibels / 20)
    if random.random() < 0.4:
        gains /= np.hypot(1, (hertz / random.uniform(1200, 5000)) ** random.choice([1, 2, 4]))
    if random.random() < 0.2:
        gains /= np.hypot(1, (random.uniform(100, 400) / hertz) ** random.choice([1, 2, 8]))
    samples = np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))
    noise = signal.lfilter([1], [1, -random.uniform(0, 0.98)], random.normal(size=len(samples)))
    samples += noise * samples.std() / noise.std() * 10 ** (-random.uniform(12, 50) / 20)
    return telephone(samples) if random.random() < 0.3 else samples.astype(np.float32)

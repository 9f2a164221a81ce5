"""Speakers: how many are found, the names they get, CPU time beside sherpa-onnx, and memory.

    python -m benchmarks.speakers [--tuning] [--cache DIR] [--peer_model FILE.onnx]
    python -m benchmarks.speakers --hours 1 10    # CPU time and memory

Word times come from the references, so no server is needed.
"""

import argparse
import collections
import contextlib
import functools
import hashlib
import itertools
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scipy import optimize

from beam_whisper import Word
from beam_whisper._core.speakers import Count
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._diarizer import attribution, diarization
from beam_whisper._diarizer.diarization import Diarization
from beam_whisper._diarizer.local import LocalAnalyser
from beam_whisper._diarizer.people import People, Sample
from beam_whisper._diarizer.pieces import BLOCK_STEPS, OVERHANG, STEP, Pieces
from benchmarks import corpus, speakers_corpus, speakers_peer
from benchmarks.speakers_corpus import Conversation

Analyse = Callable[[bytes], Pieces]
_REAL_FOR_TUNING = (
    *("clinic-CAR0002", "broadcast-aepyx", "call-0002f70f", "call-02fd023b-agent"),
    *("meeting-EN2001a", "meeting-EN2002a", "meeting-EN2006a"),
)
_EXCERPT_SECONDS, _MOST_EXCERPTS = 30, 8


class Case(NamedTuple):
    kind: str
    pieces: Pieces
    words: list[Word]
    who: np.ndarray  # for each word. Empty where two talk at once

    def speakers(self, found: Diarization) -> np.ndarray:
        return np.array(attribution.speakers_of(self.words, 0, found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the half that is for tuning")
    parser.add_argument("--cache", type=Path, help="a folder for what the models hear")
    parser.add_argument("--speaker_model")
    parser.add_argument("--peer_model", type=Path, help="a 3D-Speaker encoder for sherpa-onnx")
    parser.add_argument("--hours", type=float, nargs="+")
    arguments = parser.parse_args()
    if arguments.hours:
        return _cost(arguments.speaker_model, sorted(arguments.hours))
    # Here rather than in a child, so that its CPU time counts beside the peer's.
    import torch

    from beam_whisper._diarizer.analyser import Analyser

    torch.set_num_threads(1)
    analyse: Analyse = Analyser("cpu", arguments.speaker_model).analyse
    if arguments.cache:
        analyse = functools.partial(_cached, analyse, arguments.cache)
    half = int(not arguments.tuning)
    real = [c for c in speakers_corpus.real() if (c.name in _REAL_FOR_TUNING) == arguments.tuning]
    if arguments.peer_model:
        return _compare(real, analyse, arguments.peer_model)
    cases = [case for each in real for case in _cases("real", each, analyse)]
    for kind in speakers_corpus.CONDITIONS:
        cases += (
            case for c in speakers_corpus.made(half, kind) for case in _cases(kind, c, analyse)
        )
    counts(cases)
    if arguments.speaker_model:
        return
    cast, readers = speakers_corpus.readers(half), sorted(corpus.chapter_rows())
    audio = {reader: speakers_corpus.sample(reader) for reader in readers}
    print("\nWith samples as they are")
    names(cases, {r: [Sample.of(r, audio[r], analyse)] for r in readers}, cast)
    print("\nWith samples by telephone")
    samples = {r: [Sample.of(r, speakers_corpus.telephone(audio[r]), analyse)] for r in readers}
    people = People(samples)
    cases = [
        case
        for kind in ("clean", "telephone")
        for talk in speakers_corpus.made(half, kind)
        for case in _cases(kind, talk, lambda pcm: analyse(people.comparable(pcm)))
    ]
    names(cases, samples, cast)


def counts(cases: Sequence[Case]) -> None:
    totals = collections.defaultdict[str, np.ndarray](lambda: np.zeros(5, int))
    for case in cases:
        extra, *words = _errors(case, diarization.diarize([case.pieces], Count()))
        for kind in (case.kind, "all"):
            totals[kind] += (1, extra == 0, extra > 0, *words)
    for kind, (count, right, many, wrong, total) in sorted(totals.items()):
        cells = f"count right in {right} of {count}, too high in {many}"
        print(f"{kind:18}{cells}; {wrong / total:.1%} of {total} words wrong")


def names(cases: Sequence[Case], samples: dict[str, list[Sample]], cast: Sequence[str]) -> None:
    """Each case is heard three times, each time with another third of the cast as strangers."""
    totals = collections.defaultdict[str, np.ndarray](lambda: np.zeros(4, int))
    for third in range(3):
        people = People({name: own for name, own in samples.items() if name not in cast[third::3]})
        labels = dict(enumerate(people.names))
        for case in cases:
            found = case.speakers(diarization.diarize([case.pieces], Count(), people))
            given = np.array([labels.get(speaker, "") for speaker in found])
            known, is_right = np.isin(case.who, people.names), given == case.who
            wrong = (given != "") & ~is_right
            for kind in (case.kind, "all"):
                totals[kind] += (is_right[known].sum(), known.sum(), wrong.sum(), len(given))
    for kind, (named, known, wrong, total) in sorted(totals.items()):
        share = f"{named / known:.1%} of known people's words named, " if known else ""
        print(f"{kind:18}{share}{wrong / total:.1%} of all with a wrong name")


def _cases(kind: str, talk: Conversation, analyse: Analyse) -> Iterator[Case]:
    """The whole, and its pieces and words 30 s at a time."""
    spans = np.array([(word.start, word.end) for word in talk.words])
    pieces = Pieces.joined(diarization.analysed([talk.samples[:, None]], {0: spans}, analyse))
    who = np.array([name or "" for name in talk.who])
    yield Case(kind, pieces, talk.words, who)
    count = round(spans[-1, 1] / _EXCERPT_SECONDS - 0.25)
    for number in range(min(count, _MOST_EXCERPTS) if count > 2 else 0):
        rows = np.flatnonzero(spans.mean(1) // _EXCERPT_SECONDS == number)
        own = pieces.only(pieces.spans.mean(1) // _EXCERPT_SECONDS == number)
        yield Case(f"{kind}, 30 s", own, [talk.words[row] for row in rows], who[rows])


def _errors(case: Case, found: Diarization) -> tuple[int, int, int]:
    """How many speakers too many, how many words wrong, and of how many."""
    speakers, alone = case.speakers(found), case.who != ""
    got, truth = (each[:, None] == np.unique(each) for each in (speakers[alone], case.who[alone]))
    both = got.T.astype(int) @ truth
    right = both[optimize.linear_sum_assignment(both, maximize=True)].sum()
    return len(set(speakers)) - truth.shape[1], alone.sum() - right, alone.sum()


def _cached(analyse: Analyse, folder: Path, pcm: bytes) -> Pieces:
    file = folder / hashlib.sha256(pcm).hexdigest()
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(analyse(pcm).encode())
    return Pieces.decode(file.read_bytes())


def _compare(talks: Sequence[Conversation], analyse: Analyse, model: Path) -> None:
    def ours(samples: np.ndarray) -> Diarization:
        speech = {0: np.array([[0, len(samples) / SAMPLE_RATE]])}
        blocks = diarization.analysed([samples[:, None]], speech, analyse)
        return diarization.diarize(blocks, Count())

    cases = [next(_cases("real", talk, analyse)) for talk in talks]
    hours = sum(len(talk.samples) for talk in talks) / SAMPLE_RATE / 3600
    peers = {f"sherpa-onnx at {t}": speakers_peer.load(model, t) for t in speakers_peer.THRESHOLDS}
    for name, diarize in {"beam-whisper": ours, **peers}.items():
        start = time.process_time()
        found = [diarize(talk.samples) for talk in talks]
        cost = (time.process_time() - start) / hours
        _, wrong, total = np.sum(list(map(_errors, cases, found)), 0)
        print(f"{name:22}{wrong / total:.1%} of words wrong, {cost:.0f} CPU-s an hour")


def _cost(model: str | None, hours: Sequence[float]) -> None:
    """Six minutes of talk are repeated. The models keep nothing between blocks, and hear each once.

    They run in their own process, as in a worker, so that their peak hides no growth in this one.
    """
    talk = corpus.load(corpus.DATA / "talk" / "clinic-CAR0004.mp3")
    parts = np.split(np.resize(talk, 3 * BLOCK_STEPS * STEP)[:, None], 3 * BLOCK_STEPS)
    heard = []  # hours

    @functools.cache
    def analyse(pcm: bytes) -> Pieces:
        heard.append((len(pcm) // 2 - 2 * STEP - OVERHANG) / SAMPLE_RATE / 3600)
        return analyser.analyse(pcm)

    with contextlib.closing(LocalAnalyser(model)) as analyser:
        analyser.analyse(bytes(2 * (3 * STEP + OVERHANG)))  # loads the models
        [child] = psutil.Process().children()
        loading = sum(child.cpu_times()[:2])
        for length in hours:
            start, steps = time.process_time(), round(length * 3600 * SAMPLE_RATE / STEP)
            samples = itertools.islice(itertools.cycle(parts), steps)
            words = [Word(at, at + 0.3, "word") for at in np.arange(0, length * 3600, 0.4).tolist()]
            speech = {0: np.array([(word.start, word.end) for word in words])}
            found = diarization.diarize(diarization.analysed(samples, speech, analyse), Count())
            speakers = len(set(attribution.speakers_of(words, 0, found)))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            cost = (time.process_time() - start) / length
            print(f"{length:g} h: {speakers} speakers, {peak:.0f} MiB, {cost:.1f} CPU-s an hour")
        listening = sum(child.cpu_times()[:2]) - loading
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"The models: {peak:.0f} MiB, {listening / sum(heard):.0f} CPU-s an hour")


if __name__ == "__main__":
    main()

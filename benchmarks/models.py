"""Error rate, word times and speed of several models, on one vLLM and the same audio.

python -m benchmarks.models [MODEL ...] [--minutes N] [--vllm_server_kwargs JSON]
"""

import argparse
import importlib.metadata
import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

from beam_whisper._core import record
from beam_whisper._core.settings import Settings
from beam_whisper._server.config import ServerConfig
from beam_whisper._transcriber import worker
from beam_whisper.transcript import Audio, Transcript
from benchmarks import corpus, measure, scores, servers
from benchmarks.corpus import Corpus

_Words = dict[str, list[tuple[str, float, float]]]
_OPENING_SECONDS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["nvidia/canary-1b-v2", "openai/whisper-large-v3-turbo"])
    add("--minutes", type=float, default=30, help="at most, of read speech and of talk (30)")
    add("--vllm_server_kwargs", type=json.loads, default={})
    given = parser.parse_args()
    with measure.scratch_folder() as scratch:
        read, known = _chapter_openings(scratch, 60 * given.minutes)
        talk = _talk(60 * given.minutes)
        vllm = importlib.metadata.packages_distributions()["vllm"][0]
        print(f"{vllm} {importlib.metadata.version(vllm)}, {measure.machine()}")
        print(f"{read.seconds:.0f} s of read speech, {talk.seconds:.0f} s of talk\n")
        rows = [_row(model, given.vllm_server_kwargs, read, known, talk) for model in given.models]
    titles = ["WER, read", "WER, talk", "Word starts within 0.2 s", "Passes", "× real time"]
    measure.print_table([["Model", *titles, "Server's CPU-seconds"], *rows])


def _row(model: str, flags: dict[str, Any], read: Corpus, known: _Words, talk: Corpus) -> list[str]:
    config = ServerConfig(model)
    audios = [Audio(str(path), id=path.name) for path in read.texts | talk.texts]
    with servers.serving(model, flags) as served, worker.closing(config):
        before, began = served.work(), time.monotonic()
        results, _ = worker.transcriber(config).transcribe(audios, Settings(timestamps="word"))
        elapsed, work = time.monotonic() - began, served.work().since(before)
    records = {}
    for result in results:
        assert isinstance(result, Transcript), result
        records[result.id] = record.from_transcript(result, "", {})
    rates = (scores.errors(audio, scores.texts_of(audio, records)) for audio in (read, talk))
    offsets = [abs(e) for name in known for e in scores.start_errors(records[name], known[name])]
    return [
        model,
        *(f"{rate.percent:.1f} ({rate.count} of {rate.length:,})" for rate in rates),
        f"{statistics.fmean(offset <= 0.2 for offset in offsets):.1%} of {len(offsets):,}",
        f"{work.passes:.0f}",
        f"{(read.seconds + talk.seconds) / elapsed:.2f}",
        f"{work.cpu_seconds:.0f}",
    ]


def _chapter_openings(folder: Path, seconds: float) -> tuple[Corpus, _Words]:
    """The first clips of as many chapters as fit, so that a short run has several speakers."""
    chapters = list(corpus.chapter_rows().items())[: max(1, int(seconds // _OPENING_SECONDS))]
    words, items, known = corpus.chapter_words(), [], {}
    for name, rows in chapters:
        ends = list(itertools.accumulate(float(row["seconds"]) for row in rows))
        kept = rows[: max(1, sum(end <= seconds / len(chapters) for end in ends))]
        clips = [corpus.load(corpus.DATA / "librispeech" / row["file"]) for row in kept]
        items.append((name, np.concatenate(clips), " ".join(row["text"] for row in kept)))
        known[f"{name}.flac"] = [word for word in words[name] if word[1] < ends[len(kept) - 1]]
    return corpus.save(folder, items), known


def _talk(seconds: float) -> Corpus:
    """Whole conversations, the shortest first."""
    texts: dict[Path, str | None] = {}
    total = 0.0
    references = corpus.talk().texts
    for row in sorted(corpus.table("talk"), key=lambda row: float(row["seconds"])):
        path = corpus.DATA / "talk" / row["file"]
        if path in references and (not texts or total + float(row["seconds"]) <= seconds):
            texts[path] = references[path]
            total += float(row["seconds"])
    return Corpus(texts, total)


if __name__ == "__main__":
    main()

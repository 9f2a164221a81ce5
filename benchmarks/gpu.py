"""The command on a GPU, beside vLLM's stock route on the same card.

python -m benchmarks.gpu [--audio FOLDER] [--model NAME] [--hours H] [--servers NAME ...]

With no GPU it runs the default server on the CPU, which rehearses the benchmark.
"""

import argparse
import asyncio
import contextlib
import io
import itertools
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import aiohttp
import soundfile

from beam_whisper._core import models
from beam_whisper._core.units import SAMPLE_RATE, WINDOW_SECONDS
from beam_whisper._server import hardware
from beam_whisper._server.protocol import Endpoint
from benchmarks import corpus, measure, scores, servers
from benchmarks.corpus import Corpus

# Each run's flags, and its share of --hours.
_RUNS = {
    "default": ([], 1.0),
    "english": (["--language", "en"], 1.0),
    "words": (["--timestamps", "word"], 1.0),
    "speakers": (["--speakers", "auto"], 0.5),
    "clips": (["--language", "en"], 0.15),
}
_TUNED = {"compile_encoder": True, "side_streams": True, "admit_in_groups": True}
_SERVERS = {"default": {}, "tuned": _TUNED, "fp8": _TUNED | {"fp8_encoder": True}}
_CLIP_SECONDS = 8
_MAX_STOCK_HOURS = 7
_STOCK_AT_ONCE = 384


def main() -> None:
    given = _parse()
    model = models.full_name(given.model)
    source = _folder(given.audio) if given.audio else corpus.talk()
    print(f"{model}, {measure.machine()} {_card_name()}", flush=True)
    for name in given.servers:
        flags = {"additional-config": _SERVERS[name], **given.vllm_server_kwargs}
        with measure.scratch_folder() as scratch, servers.serving(model, flags) as server:
            print(f"\nThe {name} server was ready after {server.start_seconds:.0f} s.", flush=True)
            rows = list(_rows(server, model, source, scratch, given))
        head = "Run", "Hours", "Once up", "Ratio", "WER", "Passes", "GPU busy"
        measure.print_table([(*head, "CPU-s an hour: command", "server"), *rows])


def _rows(
    server: servers.Served, model: str, source: Corpus, scratch: Path, given: argparse.Namespace
) -> Iterator[Sequence[object]]:
    with _busy_share() as busy:
        stock, wer = stock_route(server.endpoint, model, source, given.hours)
    yield "stock route", "", f"{stock:,.0f}×", "1.00", wer or "", "1.00", busy(), "", ""
    for name in given.runs:
        flags, share = _RUNS[name]
        own = _cut(source, scratch / "cut") if name == "clips" else source
        audio = copies(own, given.hours * share, scratch / f"{name}-audio")
        yield name, *_run(server, audio, scratch / name, stock, "--model", model, *flags)


def _run(
    server: servers.Served, audio: Corpus, output: Path, stock: float, *flags: str
) -> Sequence[object]:
    """The time is the whole command's. Passes are against those of plain 30 s cuts."""
    before, hours = server.work(), audio.seconds / 3600
    with _busy_share() as busy:
        outcome = measure.run_pipeline(output, "--input", next(iter(audio.texts)).parent, *flags)
    work, records = server.work().since(before), measure.records(output)
    plain = sum(-(-record["duration"] // WINDOW_SECONDS) for record in records.values())
    speed = audio.seconds / outcome.seconds
    return (
        f"{hours:.1f}",
        f"{speed:,.0f}×",
        f"{speed / stock:.2f}",
        scores.wer(audio, scores.texts_of(audio, records)) or "",
        f"{work.passes / plain:.2f}",
        busy(),
        f"{outcome.cpu_seconds / hours:.1f}",
        f"{work.cpu_seconds / hours:.1f}",
    )


def stock_route(
    endpoint: Endpoint, model: str, source: Corpus, hours: float
) -> tuple[float, float | None]:
    """Its speed and WER, on plain 30 s cuts that are already WAVs in memory, with English given."""
    cuts = [
        (path, samples[start : start + WINDOW_SECONDS * SAMPLE_RATE])
        for path in source.texts
        for samples in [corpus.load(path)]
        for start in range(0, len(samples), WINDOW_SECONDS * SAMPLE_RATE)
    ]
    bodies = []
    for _, samples in cuts:
        soundfile.write(wav := io.BytesIO(), samples, SAMPLE_RATE, format="WAV")
        bodies.append(wav.getvalue())
    rounds = max(1, round(min(hours, _MAX_STOCK_HOURS) * 3600 / source.seconds))
    began = time.monotonic()
    heard = asyncio.run(_post_all(endpoint, model, bodies * rounds))
    speed = source.seconds * rounds / (time.monotonic() - began)
    texts = dict.fromkeys(source.texts, "")
    for (path, _), text in zip(cuts, heard, strict=False):
        texts[path] += f" {text}"
    return speed, scores.wer(source, texts)


async def _post_all(endpoint: Endpoint, model: str, bodies: list[bytes]) -> list[str]:
    fields = {"model": model, "language": "en", "temperature": "0", "max_completion_tokens": "224"}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=_STOCK_AT_ONCE),
        headers={"Authorization": f"Bearer {endpoint.key}"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as session:

        async def post(body: bytes) -> str:
            form = aiohttp.FormData(fields)
            form.add_field("file", body, filename="window.wav")
            async with session.post(f"{endpoint.url}/v1/audio/transcriptions", data=form) as reply:
                return (await reply.json())["text"]

        return await asyncio.gather(*map(post, bodies))


def copies(source: Corpus, hours: float, folder: Path) -> Corpus:
    """The files as they are, so that decoding them counts. Nothing is cached on a GPU."""
    folder.mkdir()
    count = max(1, round(hours * 3600 / source.seconds))
    texts = {}
    for copy, (path, text) in itertools.product(range(count), source.texts.items()):
        # Scoring is slow, and a few copies show whether a busy server changes the words.
        texts[Path(shutil.copy(path, folder / f"{copy}-{path.name}"))] = text if copy < 3 else None
    return Corpus(texts, source.seconds * count)


def _cut(source: Corpus, folder: Path) -> Corpus:
    size = _CLIP_SECONDS * SAMPLE_RATE
    clips = (
        (f"{path.stem}-{start}", samples[start : start + size], None)
        for path in source.texts
        for samples in [corpus.load(path)]
        for start in range(0, len(samples) - size + 1, size)
    )
    return corpus.save(folder, clips)


def _folder(folder: Path) -> Corpus:
    texts = {
        path: text.read_text() if (text := path.with_suffix(".txt")).exists() else None
        for path in sorted(folder.absolute().iterdir())
        if path.suffix != ".txt"
    }
    return Corpus(texts, sum(len(corpus.load(path)) for path in texts) / SAMPLE_RATE)


@contextlib.contextmanager
def _busy_share() -> Iterator[Callable[[], str]]:
    """Gives a function to call afterwards."""
    if not hardware.detect().gpus:
        yield lambda: ""
        return
    command = [*_card_query("utilization.gpu"), "--loop-ms=500"]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log) as watcher:
        samples: list[float] = []
        try:
            yield lambda: f"{statistics.fmean(samples or [0]):.0f}%"
        finally:
            watcher.terminate()
            log.seek(0)
            samples += map(float, log.read().split())


def _card_name() -> str:
    if not hardware.detect().gpus:
        return ""
    return subprocess.check_output(_card_query("name"), text=True).strip()


def _card_query(field: str) -> list[str]:
    return [str(hardware.nvidia_smi()), f"--query-gpu={field}", "--format=csv,noheader,nounits"]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--audio", type=Path, help="a folder of English recordings, with references as NAME.txt")
    add("--model", default="turbo")
    add("--hours", type=float, default=40, help="the audio is repeated to about this length")
    add("--runs", nargs="+", default=["default", "words", "speakers", "clips"], choices=_RUNS)
    add(
        "--servers",
        nargs="+",
        default=list(_SERVERS) if hardware.detect().gpus else ["default"],
        choices=_SERVERS,
    )
    add("--vllm_server_kwargs", type=json.loads, default={})
    return parser.parse_args()


if __name__ == "__main__":
    main()

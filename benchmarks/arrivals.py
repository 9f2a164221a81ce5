"""`--watch`: how soon a clip has its record, what waiting costs, and memory over many arrivals.

python -m benchmarks.arrivals [latency] [idle] [memory]
"""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import soundfile

from beam_whisper._core.units import SAMPLE_RATE
from benchmarks import corpus, measure, servers
from benchmarks.stand_in import StandIn

_CLIP = Path(__file__).parents[1] / "samples/welcome.flac"
_MODEL = "openai/whisper-tiny"
_CLIPS, _FILES, _ARRIVALS = 10, 100_000, 10_000
_AT_ONCE = 1000  # files in a folder, and arrivals between two looks at the memory
_IDLE_SECONDS = 30


def latency(scratch: Path) -> None:
    seconds = []
    with servers.serving(_MODEL), _watching(scratch, "--model", _MODEL):
        for number in range(_CLIPS):
            shutil.copy(_CLIP, scratch / f"in/{number}.flac")
            seconds.append(_await(scratch / f"out/transcripts/{number}.flac.json"))
    print(
        f"From a clip's closing to its record, beside a warm {_MODEL}: the first "
        f"{seconds[0]:.1f} s, the median {statistics.median(seconds):.1f} s, "
        f"the longest {max(seconds):.1f} s"
    )


def idle(scratch: Path) -> None:
    """A listing costs the same for any file, so most are left without audio to transcribe."""
    for path in _write_clips(scratch / "in", 0):
        for number in range(1, _FILES // _AT_ONCE):
            os.link(path, f"{path}.{number}.bak")
    with (
        StandIn() as server,
        _watching(scratch, "--server_url", server.url, "--language", "en") as process,
    ):
        while f'"transcribed": {_AT_ONCE}' not in (scratch / "out/summary.json").read_text():
            time.sleep(1)
        before = _cpu_seconds(process)
        time.sleep(_IDLE_SECONDS)
        share = (_cpu_seconds(process) - before) / _IDLE_SECONDS
    print(f"Waiting beside {_FILES:,} files: {share:.2%} of a core")


def memory(scratch: Path) -> None:
    megabytes = []
    with (
        StandIn() as server,
        _watching(scratch, "--server_url", server.url, "--language", "en") as process,
    ):
        for start in range(0, _ARRIVALS, _AT_ONCE):
            for path in _write_clips(scratch / "in", start):
                _await(scratch / f"out/transcripts/{path.relative_to(scratch / 'in')}.json")
            megabytes.append(sum(each.memory_info().rss for each in _family(process)) / 1e6)
            print(f"After {start + _AT_ONCE:,} arrivals: {megabytes[-1]:.0f} MB", flush=True)
    print(f"The last over the first: {megabytes[-1] / megabytes[0]:.2f}")


@contextlib.contextmanager
def _watching(scratch: Path, *flags: str) -> Iterator[psutil.Process]:
    (scratch / "in").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "pipelines.transcribe", "--watch", *flags]
    command += ["--input", f"{scratch}/in", "--output", f"{scratch}/out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            _await(scratch / "out/summary.json")
            yield psutil.Process(process.pid)
        finally:
            process.send_signal(signal.SIGTERM)


def _write_clips(folder: Path, start: int) -> list[Path]:
    """Of 1.2 s of speech. Each ends with its number, so none is a copy of another."""
    numbers = range(start, start + _AT_ONCE)
    paths = [folder / f"{start}/{number}.wav" for number in numbers]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(paths[0], np.trim_zeros(corpus.load(_CLIP))[:19_200:2], SAMPLE_RATE // 2)
    content = paths[0].read_bytes()[:-4]
    for number, path in zip(numbers, paths, strict=True):
        path.write_bytes(content + number.to_bytes(4))
    return paths


def _await(path: Path) -> float:
    began = time.monotonic()
    while not path.exists():
        if time.monotonic() - began > 600:
            raise SystemExit(f"{path} never came.")
        time.sleep(0.02)
    return time.monotonic() - began


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in _family(process))


def main(names: list[str]) -> None:
    print(f"{measure.machine()}\n")
    parts = {"latency": latency, "idle": idle, "memory": memory}
    for name in names or parts:
        with measure.scratch_folder() as scratch:
            parts[name](scratch)


if __name__ == "__main__":
    main(sys.argv[1:])

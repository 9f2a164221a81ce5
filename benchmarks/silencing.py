"""The memory of `export --format audio`, for a call of one hour and one of ten.

python -m benchmarks.silencing

Each is 8 kHz mono WAV, with a record that has 150 words and a redaction in every minute.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from beam_whisper import Redaction, Segment, Transcript
from beam_whisper._core import record as records
from beam_whisper._core import storage
from benchmarks import measure

_RATE = 8_000


def main() -> None:
    print(f"{measure.machine()}\n")
    rows: list[tuple[object, ...]] = [("Hours", "Peak MB", "Ratio", "CPU-seconds")]
    first = None
    for hours in (1, 10):
        with measure.scratch_folder() as folder:
            _write_output(folder, minutes=hours * 60)
            megabytes, seconds = _export(folder)
            if soundfile.info(folder / "silenced/call.wav").duration != hours * 3600:
                raise SystemExit("The copy is not as long as the call.")
        first = first or megabytes
        rows.append((hours, round(megabytes), f"{megabytes / first:.2f}", round(seconds)))
    measure.print_table(rows)


def _write_output(folder: Path, minutes: int) -> None:
    source, noise = folder / "call.wav", np.random.default_rng(0).normal(0, 0.1, 60 * _RATE)
    with soundfile.SoundFile(source, "w", _RATE, 1, "ULAW") as sound:
        for _ in range(minutes):
            sound.write(noise)
    starts = range(0, minutes * 60, 60)
    segments = tuple(Segment(at, at + 60, "word " * 149 + "[NUMBER]") for at in starts)
    transcript = Transcript(
        id=source.name,
        source=str(source),
        transcribed_at="2026-01-01T00:00:00Z",
        duration=minutes * 60,
        speech_seconds=minutes * 60,
        language="en",
        model="none",
        text=" ".join(segment.text for segment in segments),
        segments=segments,
        redactions=tuple(Redaction("number", at + 55, at + 60) for at in starts),
    )
    entry = storage.stat(str(source))
    assert entry
    settings = {"model": "none", "redact": "numbers"}
    record = records.from_transcript(transcript, storage.fingerprint(entry), settings)
    storage.write(str(folder / "out/transcripts/call.wav.json"), records.encode(record))


def _export(folder: Path) -> tuple[float, float]:
    words = ["export", str(folder / "out"), "--format", "audio", "--to", str(folder / "silenced")]
    program = "from pipelines._commands import main; main()"
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-c", program, *words]).pid, 0)
    if status:
        raise SystemExit("The export failed.")
    return usage.ru_maxrss / 1e3, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()

"""What `--redact all` removes from spoken dialogues, and what is heard in the silenced copies.

python -m benchmarks.redaction FOLDER [--set development] [--model M] [--show]

Two synthetic voices say the dialogues of redaction_text.py, in mono calls of about a minute. Each
step's result is kept in FOLDER: delete `redacted`, `silenced` and `again` to try changed rules.
"""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from beam_whisper import read_transcripts
from beam_whisper._core.units import SAMPLE_RATE
from benchmarks import redaction_text, survivors, voices

_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
_DIALOGUES_IN_A_CALL = 5
_PAUSE_SECONDS = 0.5
_CURRENCIES = {"$": "dollars", "£": "pounds"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=redaction_text.SETS, default="spoken")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    arguments = parser.parse_args()
    audio, plain, redacted, silenced, again = (
        arguments.folder / arguments.set / name
        for name in ("audio", "plain", "redacted", "silenced", "again")
    )
    flags = ("--model", arguments.model, "--language", "en")
    scripts = calls(arguments.set)
    if not audio.exists():
        synthesise(scripts, audio)
    if not plain.exists():
        _run("transcribe", "--input", audio, "--output", plain, *flags, "--timestamps", "word")
    if not redacted.exists():
        shutil.copytree(plain, redacted)
        _run("transcribe", "--input", audio, "--output", redacted, *flags, "--redact", "all")
    texts = list(zip(_texts(plain), _texts(redacted), strict=True))
    outcomes = (survivors.outcomes(s, *own) for s, own in zip(scripts, texts, strict=True))
    redaction_text.report(itertools.chain.from_iterable(outcomes), arguments.show)

    if not again.exists():
        _run("export", redacted, "--format", "audio", "--to", silenced)
        _run("transcribe", "--input", silenced, "--output", again, *flags)
    rows = zip(scripts, texts, _texts(again), strict=True)
    found = [survivors.heard_again(script, *own, later) for script, own, later in rows]
    print(f"removed words that are heard again: {[word for own, _ in found for word in own]}")
    others = [word for _, own in found for word in own]
    for name, own in ("all", others), ("heard right", [w for w in others if w.was_right]):
        back = sum(word.is_back for word in own)
        print(f"other words, {name}: {back} of {len(own)} ({back / len(own):.1%})")


def calls(name: str) -> list[str]:
    lines = redaction_text.lines(name)
    firsts = range(0, len(lines), _DIALOGUES_IN_A_CALL)
    return [" | ".join(lines[first : first + _DIALOGUES_IN_A_CALL]) for first in firsts]


def synthesise(scripts: list[str], folder: Path) -> None:
    speakers = [voices.piper(name) for name in _VOICES]
    folder.mkdir(parents=True)
    for number, script in enumerate(scripts):
        turns = redaction_text.MARKED.sub(_spoken, script).split(" | ")
        said = (say(turn) for turn, say in zip(turns, itertools.cycle(speakers)))
        samples = np.concatenate([np.pad(s, (0, int(_PAUSE_SECONDS * SAMPLE_RATE))) for s in said])
        soundfile.write(folder / f"{number:03}.flac", samples.clip(-1, 1), SAMPLE_RATE)


def _spoken(mark: re.Match[str]) -> str:
    """As people say it, where a synthetic voice would read it otherwise."""
    kind, text = mark.groups()
    if kind == "number":
        return re.sub(r"(?<=\d)(?=\d)", " ", re.sub(r"(?<=\d\d)[ -]", ", ", text))
    if kind == "email":
        return text.replace("@", " at ").replace(".", " dot ")
    if kind == "birthdate":
        return re.sub(r"\b19(\d\d)\b", r"19 \1", re.sub(r"[-/]", ", ", text))
    text = re.sub(r"([$£])([\d,.]*\d)", lambda m: f"{m[2]} {_CURRENCIES[m[1]]}", text)
    return re.sub(r"(?<=\d)\.(?=\d\d\b(?!%))", " ", text)


def _run(*words: object) -> None:
    program = "from pipelines._commands import main; main()"
    subprocess.run([sys.executable, "-c", program, *map(str, words)], check=True)


def _texts(output: Path) -> list[str]:
    return [each.text for each in sorted(read_transcripts(output), key=lambda each: each.id)]


if __name__ == "__main__":
    main()

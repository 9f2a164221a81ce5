"""What whisper-base hears in audio that was exported with its redactions silenced."""

import difflib
import re
import shutil

import pytest
import soundfile

import beam_whisper
from benchmarks import servers
from pipelines._commands import _dispatch

pytestmark = [pytest.mark.vllm, pytest.mark.slow]
BASE = "openai/whisper-base"
DETAILS = re.compile(
    r"\d\d|\b[4-9]\b|trask|table|rabbit|apple|sugar|kitchen|hunt|hotel|uniform|november|tango|whisk"
    r"|march|maple|springfield|fitz|gerald|blue|tiger",
    re.IGNORECASE,
)
SPOKEN = {
    "secrets-span-b.opus": (1.5, 7.8),
    "secrets-back-b.opus": (4.6, 5.9),
    "secrets-asin-b.opus": (2.4, 8.0),
    "answers-in-turn.flac": (32.2, 37.0),
}


def test_no_detail_comes_back_and_the_other_words_do(command, data, tmp_path):
    (tmp_path / "in").mkdir()
    for path in [*data.glob("reported/secrets-*"), data / "reported/answers-in-turn.flac"]:
        shutil.copy(path, tmp_path / "in")

    def run(*words):
        result = command(*words, main=_dispatch)
        assert result.status == 0, result.err

    def heard(source, name, *flags):
        places = ("--input", tmp_path / source, "--output", tmp_path / name)
        run("transcribe", *places, "--model", BASE, "--language", "en", *flags)
        found = beam_whisper.read_transcripts(tmp_path / name)
        return [each.text for each in sorted(found, key=lambda each: each.id)]

    def check(name, redacted):
        run("export", tmp_path / name, "--format", "audio", "--to", tmp_path / f"{name}-safe")
        for file, (start, end) in SPOKEN.items():
            samples, rate = soundfile.read(tmp_path / f"{name}-safe" / file)
            assert abs(samples[round(start * rate) : round(end * rate)]).max() < 0.001
        again = heard(f"{name}-safe", f"{name}-again")
        assert len(again) == 6 and not DETAILS.findall(" ".join(redacted + again))
        back = total = 0
        for before, after in zip(redacted, again, strict=True):
            matcher = difflib.SequenceMatcher(None, words(before), words(after), autojunk=False)
            back += sum(block.size for block in matcher.get_matching_blocks())
            total += len(words(before))
        return back / total

    with servers.serving(BASE):
        shares = {"at once": check("at-once", heard("in", "at-once", "--redact", "all"))}
        for timestamps in ("window", "segment"):
            heard("in", timestamps, "--timestamps", timestamps)
            shares[timestamps] = check(timestamps, heard("in", timestamps, "--redact", "all"))
    print(shares)
    assert min(shares.values()) >= 0.85, shares  # docs/redaction.md has the figures


def words(text):
    return re.findall(r"[\w']+", re.sub(r"\[[A-Z]+\]", "", text).lower())

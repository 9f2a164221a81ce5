"""Follows each worked page from top to bottom."""

import contextlib
import gzip
import json
import re

import duckdb
import numpy as np
import pytest
import soundfile
import srt

from benchmarks import corpus
from tests import manual
from tests.helpers import RATE, SAMPLES, VOICEMAIL, errors, json_lines, silence, speech
from tests.installed.user import AUDIO, WARM
from tests.shards import write_tar
from tests.videos import write_video

pytestmark = pytest.mark.vllm


def test_calls_into_a_warehouse(user):
    user.write("calls.csv", manual.block("csv", "customer_id"))
    (user.home / "calls").mkdir()
    (user.home / "voices").mkdir()
    bank = corpus.load(AUDIO / "bank.opus")
    agent, customer = bank[: round(4.3 * RATE)], speech("voicemail.mp3")
    sides = np.r_[agent, silence(1), 0 * customer], np.r_[0 * agent, silence(1), customer]
    soundfile.write(user.home / "calls/0001.wav", np.stack(sides, 1), RATE)
    soundfile.write(user.home / "calls/0002.wav", bank, RATE)
    soundfile.write(user.home / "voices/Ann.flac", np.r_[speech("welcome.flac"), customer], RATE)
    result = user.run(
        "beam-whisper transcribe --manifest calls.csv --output out --language en,es "
        "--channel_names agent,customer --voices voices --redact all --formats txt,segments,talk",
        WARM,
    )
    first, second = result.text("calls/0001.wav.txt").strip().split("\n", 1)
    assert first.startswith("agent: Good morning") and second.strip().startswith("customer: Hello")
    mono = result.text("calls/0002.wav.txt")
    assert re.findall(r"^(\w+): ", mono, re.MULTILINE) == ["Ann", "S1", "Ann", "S1", "Ann"]
    assert "[NUMBER]" in mono and not user.files_with("Johnson")

    with contextlib.chdir(user.home):
        agents = duckdb.sql(manual.block("sql", "AS share")).fetchall()
        quiet = duckdb.sql(manual.block("sql", "DISTINCT")).fetchall()
        [(name, start, text)] = duckdb.sql(manual.block("sql", "ILIKE")).fetchall()
        doubtful = duckdb.sql(manual.block("sql", "AS doubts")).fetchall()
    assert [row[:3] for row in agents] == [
        ("Ann", 1, pytest.approx(0.5, abs=0.1)),
        ("Bo", 1, pytest.approx(len(agent) / len(np.r_[agent, customer]), abs=0.1)),
    ]
    assert sorted(row[0] for row in quiet) == ["calls/0001.wav", "calls/0002.wav"]
    assert name == "calls/0001.wav" and start > len(agent) / RATE and "until Friday" in text
    assert sorted(row[0] for row in doubtful) == ["calls/0001.wav", "calls/0002.wav"]
    assert "unnamed_channel" not in str(doubtful)

    assert user.files_with("C-2275")
    user.run("beam-whisper erase out --where customer_id=C-2275 --yes")
    assert not user.files_with("C-2275") and not user.files_with("0002.wav")
    assert not list(result.folder.rglob("0002.wav*"))
    with contextlib.chdir(user.home):
        assert [row[0] for row in duckdb.sql(manual.block("sql", "AS share")).fetchall()] == ["Bo"]


def test_subtitles_for_an_archive(user):
    write_video(user.home / "videos/talk.webm")
    plan = user.run("beam-whisper transcribe --input videos --output out --plan")
    assert "1 recording" in plan.out and not plan.folder.exists()
    result = user.run(
        "beam-whisper transcribe --input videos --output out --timestamps word "
        "--prompt 'Lighthouse, Skerry'",
        WARM,
    )
    assert all(segment["words"] for segment in result.record("talk.webm")["segments"])
    assert "talk.webm" in user.read("out/report.html")

    user.run("beam-whisper export out --format srt --beside_source")
    cues = srt.parse(user.read("videos/talk.en.srt"))
    assert errors(VOICEMAIL, " ".join(cue.content for cue in cues)) <= 2

    name, time, line = user.run("beam-whisper search out until Friday").out.split("\t")
    assert name == "talk.webm" and "0:01" <= time <= "0:06" and "until Friday" in line


def test_a_training_corpus(user):
    (user.home / "shards").mkdir()
    members = [("a.mp3", (SAMPLES / "voicemail.mp3").read_bytes()), ("a.json", b'{"n": 1}')]
    write_tar(user.home / "shards/00000.tar", [*members, ("a.txt", VOICEMAIL.encode())])
    plan = user.run("beam-whisper transcribe --input 'shards/*.tar' --output out --plan")
    assert "1 recording" in plan.out and not plan.folder.exists()
    result = user.run(
        "beam-whisper transcribe --input 'shards/*.tar' --output out --language en "
        "--timestamps segment",
        WARM,
    )
    assert result.record("00000.tar/a.mp3")["metadata"] == {"n": 1, "txt": VOICEMAIL}
    scores = user.run("beam-whisper evaluate out --reference_column txt").out
    assert float(re.match(r"WER ([\d.]+)% over 21 words", scores)[1]) < 10

    user.run("beam-whisper export out --format nemo --to corpus/train.jsonl --min_logprob -0.5")
    lines = json_lines(user.home / "corpus/train.jsonl")
    assert errors(VOICEMAIL, " ".join(line["text"] for line in lines)) <= 2
    clip = soundfile.info(user.home / "corpus" / lines[-1]["audio_filepath"])
    assert (clip.duration, clip.samplerate, clip.channels) == (lines[-1]["duration"], 16_000, 1)

    user.run(
        "beam-whisper export out --format lhotse --to corpus/cuts.jsonl.gz --max_secs 20 "
        "--reference_column txt --max_wer 0.2"
    )
    with gzip.open(user.home / "corpus/cuts.jsonl.gz") as cuts:
        texts = [each["text"] for cut in map(json.loads, cuts) for each in cut["supervisions"]]
    assert texts == [line["text"] for line in lines]

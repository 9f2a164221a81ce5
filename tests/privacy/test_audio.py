"""`export --format audio`, and the times that it goes by."""

import itertools
import json
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import soundfile
import soxr

from beam_whisper import Redaction, Segment, Word
from beam_whisper._aligner.local import NoAligner
from beam_whisper._core import record as records
from beam_whisper._stages.redaction import times
from beam_whisper._store import silencing
from beam_whisper._transcriber import fallback
from beam_whisper._transcriber.inference import Inference
from pipelines._commands import _dispatch
from tests.helpers import SAMPLES, speech, transcript
from tests.videos import write_video

SAID = "Good morning to you, my card is 4532 1188 0921 7765 and that is all I have to say today."


@pytest.fixture
def export(command, tmp_path):
    def export(*flags, to=tmp_path / "safe", status=0):
        words = ("export", tmp_path / "out", "--format", "audio", "--to", to, *flags)
        result = command(*words, main=_dispatch)
        assert result.status == status, result.err
        return result.out + result.err

    return export


@pytest.fixture
def calls(stand_in, tmp_path):
    stand_in.script = lambda asked: SAID
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/a.wav", speech(), 16_000)
    return tmp_path / "in"


def is_silent(path, redaction, level=0.0):
    samples, rate = soundfile.read(path)
    start, end = (round(redaction[edge] * rate) for edge in ("start", "end"))
    edge = rate // 10 if level else 0  # a lossy coding rings
    return end > start and abs(samples[start + edge : end - edge]).max() <= level


def made(duration, *spans, **settings):
    said = transcript(duration=duration, redactions=tuple(Redaction("number", *s) for s in spans))
    return records.from_transcript(said, "f", {"model": "m", "redact": "numbers", **settings})


@pytest.mark.parametrize(
    ("name", "rate", "channels", "coding"),
    [
        ("a.wav", 8_000, 2, "ULAW"),
        ("a.wav", 44_100, 6, "PCM_24"),
        ("a.flac", 22_050, 2, "PCM_16"),
        ("a.mp3", 44_100, 2, "MPEG_LAYER_III"),
        ("a.ogg", 32_000, 1, "VORBIS"),
        ("a.opus", 16_000, 2, "OPUS"),
    ],
)
def test_a_copy_is_as_its_source_but_for_the_silences(tmp_path, name, rate, channels, coding):
    tones = np.sin(np.outer(np.arange(4 * rate) / rate, 2000 + 500 * np.arange(channels))) / 2
    kind = "OGG" if coding == "OPUS" else None
    soundfile.write(tmp_path / name, tones, rate, coding, format=kind)
    record = made(4, (1, 1.5), (1.4, 2)) | {"source": name}
    with (tmp_path / name).open("rb") as source, (tmp_path / "copy").open("w+b") as target:
        silencing.copy(source, record, name, target)
    (old, _), (new, new_rate) = (
        soundfile.read(tmp_path / n, always_2d=True) for n in (name, "copy")
    )
    assert (new_rate, new.shape[1], soundfile.info(tmp_path / "copy").subtype) == (
        rate,
        channels,
        coding,
    )
    assert len(new) == pytest.approx(len(old), abs=rate / 100)
    is_lossy = name[2:] in ("mp3", "ogg", "opus")
    assert is_silent(tmp_path / "copy", {"start": 1, "end": 2}, 0.01 * is_lossy)
    kept = np.r_[rate // 10 : rate * 9 // 10, rate * 21 // 10 : rate * 39 // 10]
    assert abs(new[kept] - old[kept]).mean() <= 0.03 * is_lossy


@pytest.mark.parametrize(("rate", "coding"), [(8_000, "ULAW"), (44_100, "PCM_16")])
def test_keypad_tones_are_silenced_where_numbers_are_redacted(tmp_path, rate, coding):
    said = soxr.resample(speech(), 16_000, rate)[: 2 * rate]
    seconds = np.arange(rate // 25) / rate  # the shortest that a telephone sends
    keys = itertools.product((697, 770, 852, 941), (1209, 1336, 1477))
    tones = [np.sin(2 * np.pi * np.outer(seconds, key)) @ (0.1, 0.2) for key in keys]
    keyed = np.concatenate([np.pad(tone, (rate // 7, 0)) for tone in tones])
    sides = np.c_[np.r_[said, 0 * keyed], np.r_[0 * said, keyed]]
    soundfile.write(tmp_path / "a.wav", sides, rate, coding)
    old, bases = soundfile.read(tmp_path / "a.wav")[0], set()
    for kind, expected in (
        ("numbers", np.r_[old[: len(said)], 0 * old[len(said) :]]),
        ("names", old),
    ):
        record = made(len(old) / rate, redact=kind) | {"source": "a.wav"}
        with (tmp_path / "a.wav").open("rb") as source, (tmp_path / "b").open("w+b") as target:
            silencing.copy(source, record, "a.wav", target)
        assert abs(soundfile.read(tmp_path / "b")[0] - expected).max() < 1e-4
        bases.add(silencing.basis(record))
    assert len(bases) == 2  # so a later redaction reaches the copy


# In a process of its own, since tracemalloc also counts the threads that other tests have left.
PEAK = """
import json, sys, tracemalloc
from beam_whisper._store import silencing
for _ in range(2):  # the first round imports
    with open("a.wav", "rb") as source, open("b.wav", "w+b") as target:
        tracemalloc.start()
        silencing.copy(source, json.loads(sys.argv[1]), "b.wav", target)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
print(peak)
"""


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for minutes in (1, 10):
        soundfile.write(tmp_path / "a.wav", np.ones(minutes * 480_000, np.int16), 8_000)
        record = json.dumps(made(minutes * 60, (1, 2)) | {"source": "a.wav"})
        command = [sys.executable, "-c", PEAK, record]
        peaks.append(int(subprocess.check_output(command, cwd=tmp_path)))
        assert soundfile.info(tmp_path / "b.wav").duration == minutes * 60
    assert peaks[1] < 1.5 * peaks[0]


def test_files_archives_videos_and_spans_are_copied_under_their_ids(run, export, calls, tmp_path):
    with tarfile.open(calls / "old.tar", "w") as archive:
        archive.add(SAMPLES / "voicemail.mp3", "b.mp3")
    write_video(calls / "c.webm")
    (tmp_path / "spans.csv").write_text(f"id,path,offset,duration\npart,{calls}/a.wav,1,4\n")
    flags = ("--input", calls, "--input", calls / "old.tar", "--manifest", tmp_path / "spans.csv")
    result = run(*flags, "--redact", "numbers")
    assert "4 files written" in export()
    for row in result.rows:
        path = tmp_path / "safe" / silencing.name_of_copy(row["id"])
        assert soundfile.info(path).duration == pytest.approx(row["duration"], abs=0.05)
        assert row["redactions"]
        assert all(
            is_silent(path, each, 0.01 * (path.suffix == ".mp3")) for each in row["redactions"]
        )
    part = soundfile.read(tmp_path / "safe/part.flac")[0]
    assert part[:800] == pytest.approx(soundfile.read(calls / "a.wav")[0][16_000:16_800], abs=1e-4)
    assert "0 files written, 4 already up to date" in export()


def test_later_redaction_and_erasing_reach_a_copy(run, export, command, calls, tmp_path):
    run("--input", calls)
    assert "1 recording not redacted" in export()
    copy = tmp_path / "safe/a.wav"
    assert np.array_equal(soundfile.read(copy)[0], soundfile.read(calls / "a.wav")[0])
    (calls / "a.wav").unlink()
    [redaction] = run("--redact", "numbers").record("a.wav")["redactions"]
    assert is_silent(copy, redaction)
    assert command("erase", tmp_path / "out", "--id", "a.wav", "--yes", main=_dispatch).status == 0
    assert not copy.exists()


def test_an_edited_copy_is_named_by_a_later_redaction(run, export, calls, tmp_path):
    run("--input", calls)
    export()
    soundfile.write(tmp_path / "safe/a.wav", speech() / 2, 16_000)
    assert "safe/a.wav" in run("--input", calls, "--redact", "numbers", status=3).err


def test_a_source_is_never_overwritten_nor_copied_once_it_has_changed(run, export, calls, tmp_path):
    run("--input", calls, "--redact", "numbers")
    assert "is the source itself" in export(to=calls, status=3)
    soundfile.write(calls / "a.wav", np.pad(speech(), (32_000, 0)), 16_000)
    assert "has changed since it was transcribed" in export(status=3)
    assert not (tmp_path / "safe").exists()
    assert "--min_logprob is for" in export("--min_logprob=-1", status=2)


def test_a_redaction_reaches_from_the_word_before_to_the_word_after():
    def cover(kind, *spans):
        words = tuple(Word(start, end, "a") for start, end in spans)
        segments = [
            Segment(w.start, w.end, "a", words=(w,), channel=n % 2) for n, w in enumerate(words)
        ]
        [found] = times.covering([Redaction(kind, *spans[1])], segments, 60)
        return found.start, found.end

    assert cover("number", (0, 1), (3, 4), (8, 9)) == (1, 8)
    assert cover("number", (0, 1), (1, 4), (4, 9)) == (0.9, 4.1)
    assert cover("number", (0, 1), (20, 21), (50, 51)) == (15, 26)
    assert cover("name", (0, 1), (20, 21), (50, 51)) == (18.5, 22.5)


def test_a_redaction_reaches_past_a_word_that_is_timed_far_from_its_sentence():
    words = Word(1, 2, "[ADDRESS]."), Word(2.5, 3, "I"), Word(5, 5.5, "have")
    segments = [Segment(1, 5.5, "[ADDRESS]. I have", words=words)]
    assert times.covering([Redaction("address", 1, 2)], segments, 9)[0].end == 5


def test_the_narrow_times_of_release_0_2_silence_their_whole_segment():
    segments = (0, 4, "Hello."), (10, 20, "It is [NUMBER], thanks."), (20, 30, "Bye.")
    said = transcript(*segments, duration=30, redactions=(Redaction("number", 14, 15),))
    record = records.from_transcript(said, "f", {"model": "m", "redact": "numbers"})
    assert silencing.silences(record) == [(14, 15)]
    del record["checksum"]
    assert silencing.silences(json.loads(json.dumps(record))) == [(5, 21)]


@pytest.mark.parametrize("code", ["speech_left_out", *fallback.PROBLEMS])
def test_speech_whose_words_may_be_missing_is_silenced_too(code):
    warning = {"code": code, "message": "", "start": 5.0, "end": 7.0}
    assert silencing.silences(made(9, (1, 2)) | {"warnings": [warning]}) == [(1, 2), (5, 7)]


@pytest.mark.parametrize("timestamps", ["window", "segment"])
def test_a_later_redaction_has_the_times_of_one_made_at_once(run, calls, tmp_path, timestamps):
    flags = ("--input", calls, "--timestamps", timestamps)
    at_once = run(*flags, "--redact", "numbers", output=tmp_path / "at-once").record("a.wav")
    before = run(*flags).record("a.wav")
    later = run(*flags, "--redact", "numbers").record("a.wav")
    assert later["redactions"] == [pytest.approx(at_once["redactions"][0], abs=0.3)]
    assert [(s["start"], s["end"], s["words"]) for s in later["segments"]] == [
        (s["start"], s["end"], s["words"]) for s in before["segments"]
    ]


def test_a_later_redaction_takes_the_whole_segment_if_there_is_no_aligner(run, calls, monkeypatch):
    def inspect(*arguments, **flags):
        raise NoAligner("It could not be downloaded.")

    [segment] = run("--input", calls).record("a.wav")["segments"]
    monkeypatch.setattr(Inference, "inspect", inspect)
    [redaction] = run("--input", calls, "--redact", "numbers").record("a.wav")["redactions"]
    assert redaction["start"] <= segment["start"] and redaction["end"] >= segment["end"]

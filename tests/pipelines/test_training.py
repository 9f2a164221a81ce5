"""Training manifests. Each text names a voice, and its line must hold that voice alone."""

import gzip
import json
import lzma
import os
import shutil
from dataclasses import asdict

import av
import numpy as np
import pytest
import soundfile
import soxr

from beam_whisper import Redaction, Segment, TranscriptWarning
from beam_whisper._core import ids, record, storage
from beam_whisper._core.settings import RecordSettings
from beam_whisper._store.exports import Exports
from beam_whisper._store.output import Output
from benchmarks import emulator
from pipelines._commands.export import command as export_command
from tests.helpers import RATE, json_lines, silence, speech, transcript
from tests.pipelines import trainers
from tests.shards import write_tar

STORY = speech("lighthouse.ogg")
VOICES = {"ann": STORY[RATE : 3 * RATE], "bob": STORY[5 * RATE : 7 * RATE]}
ANN, BOB = VOICES.values()
IN_TURN = np.concatenate([silence(3), ANN, BOB, silence(1)])
TURNS = (Segment(3, 5, "ann"), Segment(5, 7, "bob"))
MISTAKEN = [
    {"width": 640, "height": 480},
    {"id": 1, "sources": ["web"], "sampling_rate": 8000},
    {"array": {"n": 1}, "shape": [2]},
]


@pytest.fixture
def said(tmp_path):
    """Saves the record of a file under tmp_path/in."""
    (tmp_path / "in").mkdir()

    def said(name, *segments, content=None, settings=(), **fields):
        path = tmp_path / "in" / name
        if not (content or path.exists()):
            soundfile.write(os.fsencode(path), IN_TURN, RATE)
        facts = {"id": ids.printable(name), "source": str(path), "duration": 8} | fields
        made = asdict(RecordSettings.of({"model": "m", **dict(settings)}))
        fingerprint = storage.fingerprint_of(content or path.read_bytes())
        saved = record.from_transcript(transcript(*segments, **facts), fingerprint, made)
        Output(str(tmp_path / "out")).write_record(ids.file_stem(saved["id"]), saved)

    return said


@pytest.fixture
def export(command, tmp_path):
    def export(*words, kind="nemo", status=0):
        place = ("--format", kind, "--to", tmp_path / "corpus")
        result = command(tmp_path / "out", *place, *words, main=export_command.main)
        assert result.status == status, result.err
        return result

    return export


@pytest.fixture
def lines(tmp_path):
    return lambda: json_lines(tmp_path / "corpus/manifest.jsonl")


def write_tracks(path, *tracks):
    with av.open(str(path), "w") as media:
        streams = [media.add_stream("aac", rate=RATE, layout="mono") for _ in tracks]
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.rate, frame.pts = RATE, 0
            media.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.fixture
def corpus(said, tmp_path):
    """Of every kind of source. Gives the ids of those that a trainer can read for itself."""
    folder, serving = tmp_path / "in", ["plain.flac", "plain.wav", "span"]
    soundfile.write(folder / "plain.wav", soxr.resample(IN_TURN, RATE, 22_050), 22_050)
    for name, metadata in zip(("a.mp3", *serving[:2]), MISTAKEN, strict=True):
        said(name, *TURNS, metadata=metadata)
    span = {"span_offset": 5.0, "span_duration": 2.0}
    said("plain.wav", (0, 2, "bob"), id="span", duration=2, settings=span)

    sides = [np.concatenate([silence(n), v, silence(6 - n)]) for n, v in ((3, ANN), (3.5, BOB))]
    soundfile.write(folder / "call.wav", np.stack(sides, 1), RATE)
    said("call.wav", Segment(3, 5, "ann", 0), Segment(3.5, 5.5, "bob", 1))
    said(
        "call.wav",
        Segment(0.5, 2.5, "bob", 1),
        id="side",
        duration=5,
        settings={"span_offset": 3.0},
    )
    soundfile.write(folder / "opposed.flac", np.stack([IN_TURN, -IN_TURN], 1), RATE)
    said("opposed.flac", *TURNS)
    write_tracks(folder / "dubbed.m4a", IN_TURN[::-1].copy(), IN_TURN)
    others = (TranscriptWarning("other_tracks", "", 3, 3),)
    said("dubbed.m4a", *TURNS, settings={"audio_track": "1"}, warnings=others)
    for name in ("joined.wav", "joined.flac"):
        soundfile.write(half := tmp_path / name, IN_TURN[4 * RATE :], RATE)
        soundfile.write(joined := folder / name, IN_TURN[: 4 * RATE], RATE)
        joined.write_bytes(joined.read_bytes() + half.read_bytes())
        said(name, *TURNS)
    said(os.fsdecode(b"caf\xe9.wav"), *TURNS)
    (folder / "unpacked.tar").mkdir()
    said("unpacked.tar/a.wav", *TURNS)

    content, long_name = (folder / "plain.wav").read_bytes(), "語" * 80 + "/" + "語" * 80 + ".wav"
    write_tar(folder / "00000.tar", [("x.wav", content), (long_name, content)])
    (folder / "1.tar.xz").write_bytes(lzma.compress((folder / "00000.tar").read_bytes(), preset=0))
    for name in ("00000.tar/x.wav", f"00000.tar/{long_name}", "1.tar.xz/x.wav"):
        said(name, *TURNS, content=content, metadata={"n": 1})
    return serving


CORPUS_LINES = 28


def check_voices(heard):
    assert len(heard) == CORPUS_LINES
    for text, samples, rate in heard:
        assert samples.ndim == 1 and len(samples) == pytest.approx(2 * rate, abs=1)
        own = np.resize(soxr.resample(samples, rate, RATE), 2 * RATE)
        assert np.corrcoef(own, VOICES[text])[0, 1] > 0.95


def test_each_line_holds_its_own_speech_and_only_what_must_be_is_copied(
    corpus, export, lines, tmp_path
):
    export()
    heard = []
    for line in lines():
        with soundfile.SoundFile(tmp_path / "corpus" / line["audio_filepath"]) as sound:
            rate = sound.samplerate
            sound.seek(int(line["offset"] * rate))
            heard.append((line["text"], sound.read(int(line["duration"] * rate)), rate))
        is_clip = line["audio_filepath"].startswith("audio/")
        assert is_clip != (line["recording_id"] in corpus) and (rate == RATE or not is_clip)
    check_voices(heard)

    clips = {path: path.stat().st_mtime_ns for path in tmp_path.glob("corpus/audio/**/*.flac")}
    assert "with_recording_path_prefix" in export(kind="lhotse").err
    assert clips == {p: p.stat().st_mtime_ns for p in tmp_path.glob("corpus/audio/**/*.flac")}
    with gzip.open(tmp_path / "corpus/cuts.jsonl.gz") as cuts:
        found = [json.loads(cut)["supervisions"][0]["custom"]["metadata"] for cut in cuts]
    assert {"n": 1} in found and all(json.dumps(each) in found for each in MISTAKEN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"), [("nemo", "manifest.jsonl"), ("lhotse", "cuts.jsonl.gz")]
)
def test_the_real_trainers_load_every_line_of_a_folder_that_was_moved(
    kind, name, corpus, export, tmp_path
):
    export(kind=kind)
    moved = (tmp_path / "corpus").rename(tmp_path / "moved")
    for heard in trainers.load(moved / name, moved if kind == "lhotse" else "/").values():
        check_voices(heard)


def test_recordings_in_a_bucket_get_clips(run, export, lines, tmp_path):
    soundfile.write(plain := tmp_path / "a.wav", ANN, RATE)
    shard = lzma.compress(write_tar(tmp_path / "s", [("a.wav", plain.read_bytes())]).read_bytes())
    with emulator.cloud_storage():
        storage.write("gs://b/a.wav", plain.read_bytes())
        storage.write("gs://b/s.tar.xz", shard)
        run("--input", "gs://b/*")
        export()
    clips = [soundfile.info(tmp_path / "corpus" / line["audio_filepath"]) for line in lines()]
    assert [clip.duration for clip in clips] == pytest.approx([2, 2], abs=0.5)


def test_a_source_that_has_changed_is_refused(said, export, lines, tmp_path):
    for name in ("changed.wav", "gone.wav", "same.wav"):
        said(name, *TURNS)
    soundfile.write(tmp_path / "in/changed.wav", IN_TURN[::-1], RATE)
    (tmp_path / "in/gone.wav").unlink()
    assert export(status=3).err.count("has changed since it was transcribed, or is gone") == 2
    assert {line["recording_id"] for line in lines()} == {"same.wav"}


def test_no_clip_holds_what_is_redacted_even_later_or_on_another_channel(
    said, export, lines, tmp_path
):
    soundfile.write(tmp_path / "in/call.wav", np.stack([IN_TURN, IN_TURN / 2], 1), RATE)
    segments = (Segment(3, 5, "ann", 0), Segment(5, 7, "bob", 0), Segment(6, 7, "echo", 1))
    said("call.wav", *segments)
    export()
    redacted = {"redactions": (Redaction("name", 6.2, 6.8),), "settings": {"redact": "names"}}
    said("call.wav", segments[0], Segment(5, 7, "[NAME]", 0), segments[2], **redacted)
    assert Exports(Output(str(tmp_path / "out"))).redact(lambda content, kind: content) == []
    [line], [clip] = lines(), tmp_path.glob("corpus/audio/**/*.flac")
    assert line["text"] == "ann" and clip == tmp_path / "corpus" / line["audio_filepath"]

    shutil.rmtree(tmp_path / "corpus")
    said("mono.wav", TURNS[0], (5, 7, "[NAME]"), **redacted)
    assert "3 segments left out, touching a redaction" in export().err
    clips = {tmp_path / "corpus" / line["audio_filepath"] for line in lines()}
    assert len(clips) == 2 and clips == set(tmp_path.glob("corpus/audio/**/*.flac"))
    assert all(np.corrcoef(soundfile.read(clip)[0], ANN)[0, 1] > 0.99 for clip in clips)


@pytest.mark.parametrize(
    ("flags", "kept", "remark"),
    [
        ("", "abcd", "1 segment left out, touching a warning"),
        ("--min_logprob -0.5", "ac", "1 segment left out, with no avg_logprob"),
        ("--min_secs 1 --max_secs 2", "ab", "1 segment left out, longer than --max_secs"),
        ("--language German,fr", "c", "3 segments left out, in another --language"),
        ("--reference_column TXT", "ac", "2 segments left out, over --max_wer"),
        ("--reference_column txt --max_wer 50%", "abc", "1 segment left out, over --max_wer"),
    ],
)
def test_segments_are_chosen_and_the_rest_accounted_for(flags, kept, remark, said, export, lines):
    said(
        "a.wav",
        Segment(0, 1, "Apples are red.", avg_logprob=-0.1),
        Segment(1, 3, "Bees make money.", avg_logprob=-2),
        Segment(3, 6, "Cats sleep.", avg_logprob=-0.1, language="de"),
        Segment(6, 6.5, "Dogs fly."),
        Segment(7, 8, "Eels swim.", avg_logprob=-0.1),
        warnings=(TranscriptWarning("repetition", "", 7.2, 7.5),),
        metadata={"txt": "APPLES ARE RED BEES MAKE HONEY CATS SLEEP ONE MORE EELS SWIM"},
    )
    said("b.wav", (0, 1, "Translated."), settings={"task": "translate"})
    result = export(*flags.split())
    assert "".join(line["text"][0].lower() for line in lines()) == kept
    assert remark in result.err and "translation" in result.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min_logprob -0.5", "No segment has an avg_logprob"),
        ("--reference_column txt", "They have 'sentence'"),
        ("--max_wer 0.1", "needs --reference_column"),
        ("--reference_column sentence --max_wer 20", "from 0 to 1"),
        ("--min_secs 3 --max_secs 2", "above"),
        ("--language klingon", "klingon"),
        ("--max_line_width 20", "srt or vtt"),
    ],
)
def test_a_choice_that_cannot_be_made_writes_nothing(flags, cause, said, export, tmp_path):
    said("a.wav", *TURNS, metadata={"sentence": "ann bob"})
    assert cause in export(*flags.split(), status=2).err
    assert not (tmp_path / "corpus").exists()


@pytest.mark.parametrize("kind", ["nemo", "lhotse"])
@pytest.mark.parametrize("other", [{"n": 1}, {"width": 1}])
def test_a_later_redaction_takes_a_shards_own_text_out_of_the_lines_that_stay(
    kind, other, said, export, tmp_path
):
    said("a.wav", *TURNS, metadata={"txt": "ann bob", **other})
    path = tmp_path / "train.jsonl"
    export("--to", path, kind=kind)
    said("a.wav", TURNS[0], (5, 7, "[NAME]"), metadata=other, settings={"redact": "names"})
    Exports(Output(str(tmp_path / "out"))).redact(lambda content, kind: content)
    [line] = json_lines(path)
    metadata = (line if kind == "nemo" else line["supervisions"][0]["custom"])["metadata"]
    assert metadata in (other, json.dumps(other)) and "bob" not in json.dumps(line)


def test_a_clip_holds_no_keyed_number_that_is_redacted(said, export, tmp_path):
    key = np.sin(2 * np.pi * np.outer(np.arange(RATE // 5) / RATE, (770, 1336))) @ (0.2, 0.2)
    soundfile.write(tmp_path / "in/a.wav", np.r_[ANN, silence(0.4), key, silence(0.4), BOB], RATE)
    said("a.wav", Segment(0, 5, "ann bob"), duration=5, settings={"redact": "numbers"})
    export()
    [clip] = tmp_path.glob("corpus/audio/**/*.flac")
    assert np.abs(soundfile.read(clip)[0] - np.r_[ANN, silence(1), BOB]).max() < 1e-3


def test_a_place_that_ends_in_a_slash_is_a_folder(said, export, tmp_path):
    said("a.wav", *TURNS)
    export("--to", f"{tmp_path}/corpus-1.0/")
    assert len(json_lines(tmp_path / "corpus-1.0/manifest.jsonl")) == 2

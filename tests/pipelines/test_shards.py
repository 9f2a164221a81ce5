import io
import lzma
import re
import shlex

import pyarrow
import pyarrow.parquet
import soundfile

from beam_whisper._core import storage
from tests.helpers import RATE, SAMPLES, speech
from tests.shards import write_parquet, write_tar, write_zip

FLAC, MP3 = ((SAMPLES / name).read_bytes() for name in ("welcome.flac", "voicemail.mp3"))


def test_shards_are_planned_transcribed_and_resumed(run, stand_in, tmp_path):
    raw = io.BytesIO()
    soundfile.write(raw, speech()[::2], RATE // 2, "ULAW", format="RAW")
    (folder := tmp_path / "in").mkdir()
    write_zip(folder / "s.zip", [("../../call.ulaw", raw.getvalue()), ("bad.wav", b"no audio")])
    write_tar(folder / "s.tar", [("1.flac", FLAC), ("1.json", b'{"n": 1}'), ("2.mp3", MP3)])
    write_parquet(folder / "s.parquet", [("a.flac", FLAC), ("b.flac", None)], text=["Hi", ""])
    assert "Nothing matched" in run("--input", folder, status=2).err

    plan = run("--input", f"{folder}/*", "--plan").out
    assert "Found:     6 recordings" in plan and "Will fail: 1 no_audio" in plan
    result = run("--input", f"{folder}/*", "--language", "en", status=3)
    assert result.ids == [
        "s.parquet/a.flac",
        "s.tar/1.flac",
        "s.tar/2.mp3",
        "s.zip/__/__/call.ulaw",
    ]
    reasons = {name: failure["reason"] for name, failure in result.failures.items()}
    assert reasons == {"s.zip/bad.wav": "not_audio", "s.parquet/b.flac": "no_audio"}
    assert result.record("s.parquet/a.flac")["metadata"] == {"text": "Hi"}
    record = result.record("s.tar/1.flac")
    assert (record["metadata"], record["source"]) == ({"n": 1}, f"{folder}/s.tar/1.flac")
    assert record["fingerprint"] == storage.fingerprint(storage.stat(f"{SAMPLES}/welcome.flac"))
    assert len(list(folder.iterdir())) == 3

    stand_in.asked.clear()
    members = [("0.mp3", MP3), ("2.mp3", FLAC), ("1.flac", FLAC), ("1.json", b'{"n": 2}')]
    write_tar(folder / "s.tar", members)
    result = run("--input", f"{folder}/*", status=3)
    assert result.counts == (1, 4, 2) and len(stand_in.asked) == 1
    assert result.record("s.tar/0.mp3")["duration"] > result.record("s.tar/2.mp3")["duration"]
    assert result.record("s.tar/1.flac")["metadata"] == {"n": 2}


def test_a_doubt_about_the_column_stops_the_run(run, tmp_path):
    table = pyarrow.table({"clean": [FLAC], "noisy": [MP3]})
    pyarrow.parquet.write_table(table, path := tmp_path / "s.parquet")
    assert "'clean' or 'noisy'. Choose with --audio_column" in run("--input", path, status=2).err
    assert "is for Parquet" in run("--input", SAMPLES, "--audio_column", "a", status=2).err
    assert run("--input", path, "--audio_column", "noisy").record("s.parquet/0")["duration"] > 5


def test_a_folder_of_shards_says_how_to_read_them(run, tmp_path):
    (tmp_path / "my shards").mkdir()
    flac = (SAMPLES / "welcome.flac").read_bytes()
    plain = write_tar(tmp_path / "plain", [("a.flac", flac)]).read_bytes()
    (tmp_path / "my shards/0.tar.xz").write_bytes(lzma.compress(plain))
    advice = re.search(
        "archives.*(--input .*)", run("--input", tmp_path / "my shards", status=2).err
    )
    assert run(*shlex.split(advice[1])).ids == ["0.tar.xz/a.flac"]

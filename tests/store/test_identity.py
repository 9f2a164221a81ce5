"""A recording keeps its one record under any name, and a name alone says nothing."""

import json
import os
import shutil

import pytest

from beam_whisper._store import moves
from pipelines._commands import _dispatch
from tests.helpers import write_clips
from tests.shards import write_parquet, write_zip


@pytest.fixture
def clips(tmp_path):
    return [path.read_bytes() for path in sorted(write_clips(tmp_path / "clips", 4).iterdir())]


@pytest.fixture
def erase(command, tmp_path):
    return lambda *words: command("erase", tmp_path / "out", *words, "--yes", main=_dispatch)


def texts(result, key=lambda row: row["id"]):
    return {key(row): row["text"] for row in result.rows}


@pytest.mark.parametrize("is_erased", [True, False])
def test_deleting_a_row_of_a_shard_costs_no_other_its_transcript(
    is_erased, run, erase, clips, stand_in, tmp_path
):
    def shard(*names):
        rows = [(None, audio[name]) for name in names]
        return run("--input", write_parquet(tmp_path / "s.parquet", rows, who=list(names)))

    def who(row):
        return row["metadata"]["who"]

    audio = dict(zip(("ann", "bob", "cy", "dee"), clips, strict=True))
    stand_in.script = lambda asked: f"This is call {len(stand_in.asked)} of the day, about a book."
    before = texts(shard(*audio), who)
    if is_erased:
        assert erase("--id", "s.parquet/1").status == 0
        del before["bob"]
    stand_in.asked.clear()
    result = shard("ann", "cy", "dee")
    assert (texts(result, who), len(result.rows), stand_in.asked) == (before, len(before), [])
    assert result.record("s.parquet/1")["metadata"] == {"who": "cy"}


def test_a_name_is_free_after_an_erase_and_the_audio_is_not(run, erase, clips, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "msg0000.wav").write_bytes(clips[0])
    run("--input", folder)
    erase("--id", "msg0000.wav")
    (folder / "msg0000.wav").rename(folder / "old.wav")
    (folder / "msg0000.wav").write_bytes(clips[1])
    (folder / "other.wav").write_bytes(clips[2])
    result = run("--input", folder)
    assert (result.ids, result.summary["erased"]) == (["msg0000.wav", "other.wav"], 1)
    erase("--id", "other.wav")
    assert result.ids == ["msg0000.wav"]


def test_a_record_follows_its_recording_with_its_corrections(run, stand_in, tmp_path):
    folder = write_clips(tmp_path / "in", 1)
    result = run("--input", folder)
    record = result.record("000.wav") | {"text": "As corrected."}
    (result.folder / "transcripts/000.wav.json").write_text(json.dumps(record))
    stand_in.asked.clear()
    (folder / "done").mkdir()
    (folder / "000.wav").rename(folder / "done/a.wav")
    assert "1 only a new id" in run("--input", folder, "--plan").out
    assert texts(run("--input", folder)) == {"done/a.wav": "As corrected."}
    for name in ("one", "two"):
        (tmp_path / "list.csv").write_text(f"path,id\nin/done/a.wav,{name}\n")
        assert texts(run("--manifest", tmp_path / "list.csv")) == {name: "As corrected."}
    (folder / "done/a.wav").rename(folder / "b.wav")
    assert texts(run("--input", folder)) == {"two": "As corrected."}
    files = sorted(path.name for path in result.folder.glob("transcripts/**/*"))
    assert files == ["two.json", "two.txt"] and result.text("two.txt") == "As corrected.\n"
    assert not stand_in.asked


def test_a_copy_is_a_recording_of_its_own_and_erasing_names_it(run, erase, tmp_path):
    folder = write_clips(tmp_path / "in", 1)
    run("--input", folder)
    shutil.copy(folder / "000.wav", folder / "copy.wav")
    assert run("--input", folder / "copy.wav").ids == ["000.wav", "copy.wav"]
    assert "copy.wav is a copy of 000.wav" in erase("--id", "000.wav").err
    (folder / "copy.wav").rename(folder / "kept.wav")
    result = run("--input", folder)
    assert (result.ids, result.counts, result.summary["erased"]) == (["kept.wav"], (0, 1, 0), 1)


def test_members_are_known_in_another_archive_and_out_of_it(run, clips, stand_in, tmp_path):
    run(
        "--input",
        first := write_zip(tmp_path / "a.zip", [("1.wav", clips[0]), ("2.wav", clips[1])]),
    )
    stand_in.asked.clear()
    first.unlink()
    (tmp_path / "2.wav").write_bytes(clips[1])
    result = run(
        "--input", write_zip(tmp_path / "b.zip", [("3.wav", clips[0])]), tmp_path / "2.wav"
    )
    assert (result.ids, stand_in.asked) == (["2.wav", "b.zip/3.wav"], [])


def test_a_dated_run_finds_the_record_under_another_day_or_id(run, stand_in, tmp_path):
    folder = write_clips(tmp_path / "in", 2)
    for day, rows in (("01", "000.wav,a\n001.wav,b"), ("02", "000.wav,c"), ("03", "done.wav,d")):
        (folder / f"2026-03-{day}.csv").write_text(f"path,id\n{rows}\n")
    night = ("--manifest", folder / "{date}.csv", "--date")
    run(*night, "2026-03-01")
    stand_in.asked.clear()
    assert run(*night, "2026-03-02").ids == ["b", "c"]
    (folder / "001.wav").rename(folder / "done.wav")
    assert (run(*night, "2026-03-03").ids, stand_in.asked) == (["c", "d"], [])


def test_a_run_that_is_killed_while_names_are_swapped_loses_nothing(
    run, stand_in, tmp_path, monkeypatch
):
    folder = write_clips(tmp_path / "in", 2)
    stand_in.script = lambda asked: f"This is call {len(stand_in.asked)} of the day, about a book."
    before = texts(run("--input", folder))
    for old, new in (("000", "x"), ("001", "000"), ("x", "001")):
        (folder / f"{old}.wav").rename(folder / f"{new}.wav")
    with monkeypatch.context() as patch:
        patch.setattr(moves, "_write", None)
        assert not list(run("--input", folder, status=1).folder.glob("transcripts/*"))
    result = run("--input", folder)
    assert texts(result) == {"000.wav": before["001.wav"], "001.wav": before["000.wav"]}
    assert result.counts == (0, 2, 0)


def test_the_condition_of_an_erase_holds_for_calls_to_come(run, erase, tmp_path):
    folder = write_clips(tmp_path / "in", 4)
    rows = ["000.wav,42,a", "001.wav,42.0,a", "002.wav,42,b", "gone.wav,42,a"]
    (folder / "list.csv").write_text(f"path,customer,site\n{rows[0]}")
    run("--manifest", folder / "list.csv")
    assert erase("--where", "customer=42", "--where", "site=a").status == 0
    (folder / "list.csv").write_text("\n".join(["path,Customer,Site", *rows]))
    result = run("--manifest", folder / "list.csv")
    assert (result.ids, result.summary["erased"]) == (["002.wav"], 3)


def test_names_that_are_not_utf_8(run, recordings):
    original = (recordings / "welcome.flac").rename(recordings / os.fsdecode(b"caf\xe9.flac"))
    (recordings / "list.txt").write_bytes(os.fsencode(original.name) + b"\n")
    assert run("--manifest", recordings / "list.txt").ids == [r"caf\xe9.flac"]
    shutil.copy(original, recordings / "copy.flac")
    result = run("--input", recordings / "copy.flac")
    assert result.ids == [r"caf\xe9.flac", "copy.flac"]
    run("--input", original)
    assert "in/caf%E9.flac" in (result.folder / "report.html").read_text()

"""`--watch` as a real process, against the stand-in."""

import os
import shutil
import threading
import time

import pytest

from pipelines._commands import erase
from tests.helpers import RATE, wait_for, write_clips

SECOND = 2 * RATE  # in bytes


@pytest.fixture
def clips(tmp_path):
    """Of 4.0 s, 4.1 s and so on."""
    return sorted(write_clips(tmp_path / "clips", 12).iterdir())


@pytest.fixture
def folder(tmp_path, clips):
    (tmp_path / "in").mkdir()
    shutil.copy(clips[0], tmp_path / "in/first.wav")
    return tmp_path / "in"


def test_however_a_file_arrives_it_ends_with_one_whole_record(stream, folder, clips, run, tmp_path):
    content = [clip.read_bytes() for clip in clips]
    with (folder / "open-at-start.wav").open("wb", buffering=0) as early:
        early.write(content[1][: 2 * SECOND])
        with stream("--input", folder, "--watch") as watch:
            watch.record("first.wav")
            with (folder / "held.wav").open("wb", buffering=0) as held:
                held.write(content[2][: 2 * SECOND])
                for number, name in ((3, "reopened.wav"), (4, "recording.wav"), (5, "a.wav.part")):
                    (folder / name).write_bytes(content[number][: 2 * SECOND])
                (folder / "growing.wav").write_bytes(content[6][:20])
                (folder / "broken.wav").write_text("no audio")
                (folder / "new/deep").mkdir(parents=True)
                shutil.copy2(clips[7], folder / "new/deep/b.wav")
                (tmp_path / "whole").mkdir()
                shutil.copy(clips[8], tmp_path / "whole/c.wav")
                (tmp_path / "whole").rename(folder / "whole")
                for name in ("reopened.wav", "recording.wav", "new/deep/b.wav", "whole/c.wav"):
                    watch.record(name)
                assert not {"held.wav", "open-at-start.wav"} & set(watch.names())
                held.write(content[2][2 * SECOND :])
            early.write(content[1][2 * SECOND :])
            early.close()
            for number, name in ((3, "reopened.wav"), (4, "recording.wav"), (5, "a.wav.part")):
                with (folder / name).open("ab") as file:
                    file.write(content[number][2 * SECOND :])
            (folder / "growing.wav").write_bytes(content[6])
            (folder / "recording.wav").rename(folder / "final.wav")
            (folder / "a.wav.part").rename(folder / "a.wav")
            (folder / "first.wav").rename(folder / "renamed.wav")
            os.link(clips[9], folder / "whole/linked.wav")
            names = (
                *("renamed.wav", "open-at-start.wav", "held.wav", "reopened.wav", "final.wav"),
                *("a.wav", "growing.wav", "new/deep/b.wav", "whole/c.wav", "whole/linked.wav"),
            )
            for number, name in enumerate(names):
                assert not watch.record(name, seconds=4 + number / 10)["warnings"]
            result = watch.interrupt()
    assert result.ids == watch.names() == sorted(names)
    assert list(result.failures) == ["broken.wav"] and "failed broken.wav" in result.err
    assert result.counts == (12, 1, 1)  # two were first done in part, and one was only renamed
    assert "whole/linked.wav" in (result.folder / "report.html").read_text()

    def plain(rows):
        return {row["id"]: row | {"transcribed_at": ""} for row in rows}

    streamed = plain(result.rows)
    assert run("--input", folder, status=3).counts == (0, 10, 1)
    assert plain(run("--input", folder, output=tmp_path / "batch", status=3).rows) == streamed


def test_kill_9_loses_and_doubles_nothing(stream, clips, stand_in, bigquery):
    release = threading.Event()
    stand_in.script = lambda asked: release.wait() and None if asked.seconds > 4.55 else None
    words = ("--input", clips[0].parent, "--watch", "--language", "en", "--bigquery_table", "p:d.t")
    with stream(*words) as watch:
        wait_for(lambda: len(stand_in.asked) == len(clips) and len(watch.names()) >= 4)
    kept = len(watch.names())
    release.set()
    stand_in.asked.clear()
    with stream(*words) as watch:
        for clip in clips:
            watch.record(clip.name)
        result = watch.interrupt()
    assert result.counts == (len(stand_in.asked), kept, 0) and 0 < kept < len(clips)
    assert result.ids == [clip.name for clip in clips]
    assert sorted(row["id"] for row in bigquery.rows) == result.ids


def test_an_erase_and_a_redaction_hold(stream, folder, clips, stand_in, command, run):
    release = threading.Event()

    def answer(asked):
        if asked.seconds > 4.25:
            release.wait()
        return "The number on my card is 4929 1234 5678 9012, thank you."

    stand_in.script = answer
    shutil.copy(clips[1], folder / "erased.wav")
    with stream("--input", folder, "--watch", "--language", "en") as watch:
        output = watch.output.folder
        assert "4929" in watch.record("erased.wav")["text"] and watch.record("first.wav")
        shutil.copy(clips[10], folder / "under-way.wav")
        shutil.copy(clips[11], folder / "erased-under-way.wav")
        wait_for(lambda: len(stand_in.asked) == 4)
        erasing = command(
            output, "--id", "erased.wav", "erased-under-way.wav", "--yes", main=erase.main
        )
        assert erasing.status == 0, erasing.err
        run("--redact", "numbers")
        release.set()
        shutil.copy(clips[1], folder / "copy.wav")
        shutil.copy(clips[2], folder / "later.wav")
        for name in ("under-way.wav", "later.wav"):
            assert "[NUMBER]" in watch.record(name)["text"]
        time.sleep(0.5)
        result = watch.interrupt()
    assert result.ids == watch.names() == ["first.wav", "later.wav", "under-way.wav"]
    assert result.summary["erased"] == 2
    for file in filter(os.path.isfile, output.rglob("*")):
        assert not any(trace in file.read_bytes() for trace in (b"4929 1234", b"erased.wav")), file


def test_a_server_that_is_down_is_waited_for(stream, folder, clips, stand_in):
    with stream("--input", folder, "--watch") as watch:
        watch.record("first.wav")
        stand_in.gateway = lambda path: 401
        shutil.copy(clips[1], folder / "second.wav")
        next(line for line in watch.process.stderr if "Trying again" in line)
        stand_in.gateway = lambda path: None
        watch.record("second.wav")
        assert watch.interrupt().counts == (2, 0, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--watch --input missing", "does not exist"),
        ("--watch --input {}/{{date}}", "Give --input /"),
        ("--watch --manifest {}/list.csv", "--input"),
        ("--watch --input {} --max_failed_share 0.1", "a run that ends"),
        ("--watch --input {} --direct_running_mode multi_processing", "threads"),
        ("--watch --input gs://a/b --runner DataflowRunner", "give --subscription"),
        ("--subscription calls", "projects/PROJECT/subscriptions/NAME"),
        ("--subscription projects/p/subscriptions/s --input {}", "use --watch"),
    ],
)
def test_what_cannot_be_watched_is_refused(run, tmp_path, words, message):
    assert message in run(*words.format(tmp_path).split(), status=2).err

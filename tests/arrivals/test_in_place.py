"""`WatchRecordings` in a program's own pipeline, on the runner for one machine."""

import contextlib
import shutil
import threading
import time

import apache_beam as beam
import pytest

from beam_whisper import Failure, Transcribe, VLLMWhisperModelHandler
from beam_whisper._core import storage, streams
from beam_whisper._sources import watching
from beam_whisper._store import catch_up, lock, settings
from beam_whisper._transforms.write import _WriteArrivals
from beam_whisper.io import SkipFinished, WatchRecordings, WriteTranscripts
from benchmarks import emulator
from tests.helpers import RATE, SAMPLES, Result, wait_for, write_clips
from tests.shards import write_tar


def new_pipeline():
    return beam.Pipeline("FnApiRunner", argv=["--direct_num_workers=2"])


@pytest.fixture
def watch(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(catch_up, "SECONDS", 0.1)
    monkeypatch.setattr(watching, "LISTING_SECONDS", 0.1)

    @contextlib.contextmanager
    def watch(place):
        handler = VLLMWhisperModelHandler(stand_in.model, server_url=stand_in.url)
        pipeline, output = new_pipeline(), tmp_path / "out"
        pending = (pipeline | WatchRecordings(place)).recordings | SkipFinished(output, handler)
        results = pending.recordings | Transcribe(handler)
        _ = (results.transcripts, results.failures, pending.skipped) | WriteTranscripts(output)
        thread = threading.Thread(target=pipeline.run, daemon=True)
        thread.start()
        try:
            yield Result(0, "", "", output)
        finally:
            streams.close_all()
            thread.join(30)
        assert not thread.is_alive()

    return watch


def test_a_nightly_output_goes_on_as_a_stream(watch, run, stand_in, tmp_path):
    folder = tmp_path / "in"
    first, second, third = sorted(write_clips(folder / "2026-03-01", 3).iterdir())
    third = third.rename(tmp_path / "third.wav")
    run("--input", folder / "{date}", "--date", "2026-03-01")
    second.rename(folder / "moved.wav")
    stand_in.asked.clear()
    with watch(folder) as output:
        wait_for(lambda: output.ids == ["2026-03-01/000.wav", "moved.wav"])
        shutil.copy(third, first.with_name("late.wav"))
        shutil.copy(first, folder / "copy.wav")
        wait_for(lambda: len(output.ids) == 4)
    assert output.counts == (2, 2, 0) and len({each.seconds for each in stand_in.asked}) == 2
    assert not list(output.folder.glob(".state/pending/*"))


def test_a_bucket_is_watched_by_listing_it(watch):
    with emulator.cloud_storage():
        storage.write("gs://b/in/a.flac", (SAMPLES / "welcome.flac").read_bytes())
        with watch("gs://b/in") as output:
            wait_for(lambda: output.ids == ["a.flac"])
            storage.write("gs://b/in/b.mp3", (SAMPLES / "voicemail.mp3").read_bytes())
            wait_for(lambda: output.ids == ["a.flac", "b.mp3"])
    assert output.counts == (2, 0, 0)


def test_an_error_in_one_thread_ends_the_pipeline(recordings):
    with pytest.raises(Exception, match="division by zero"), new_pipeline() as pipeline:
        found = pipeline | WatchRecordings(recordings / "calls")
        _ = found.recordings | beam.Map(lambda _: 1 / 0)


def test_a_record_follows_its_own_file_through_renames_and_no_other(
    watch, stand_in, tmp_path, monkeypatch
):
    monkeypatch.setattr(watching, "SETTLE_SECONDS", 0.2)
    clips = [clip.read_bytes() for clip in sorted(write_clips(tmp_path / "clips", 4).iterdir())]
    (folder := tmp_path / "in").mkdir()
    half, release = 44 + 4 * RATE, threading.Event()
    stand_in.script = lambda asked: release.wait() and None if asked.seconds > 2.5 else None

    def write(name, content, then=None):
        with (folder / name).open("ab") as file:
            file.write(content)
        if then:
            (folder / name).rename(folder / then)

    with watch(folder) as output:
        write("upload.wav", clips[0][:half])
        write("paused.wav", clips[1][:half])
        wait_for(lambda: len(output.ids) == 2)
        stand_in.asked.clear()
        write("slow.wav", clips[2][: half + 2 * RATE])
        wait_for(lambda: stand_in.asked)
        (folder / "slow.wav").rename(folder / "slow-2.wav")
        time.sleep(0.5)  # it is queued, and waits for its first part
        write("slow-2.wav", clips[2][half + 2 * RATE :], then="slow-3.wav")
        (folder / "paused.wav").rename(folder / "paused.part")
        write("paused.part", clips[1][half:], then="resumed.wav")
        (folder / "upload.wav").unlink()
        write("upload.wav", clips[3], then="other.wav")
        release.set()
        whole = {"resumed.wav": 4.1, "slow-3.wav": 4.2, "other.wav": 4.3}
        wait_for(lambda: whole.items() <= {r["id"]: r["duration"] for r in output.rows}.items())
    assert output.ids == sorted([*whole, "upload.wav"])


def test_a_stream_that_waits_for_a_command_says_so_and_can_be_ended(tmp_path, caplog):
    output = settings.opened(tmp_path / "out")
    follower = catch_up.Follower(output, None)
    thread = threading.Thread(target=follower.begin)
    with lock.held(output.path):
        thread.start()
        wait_for(lambda: "The stream waits" in caplog.text)
        follower.close()
        assert thread.is_alive()
    thread.join()


def test_planning_takes_the_settings_that_saving_has_just_read(tmp_path):
    output = settings.opened(tmp_path / "out")

    def formats_after(name, **how):
        output.write_meta("settings", {"settings": {}, "formats": [name]})
        return settings.followed(output, None, **how)[0].formats

    assert formats_after("srt") == formats_after("vtt", may_be_stale=True) == ("srt",)
    assert formats_after("vtt") == ("vtt",)


def test_a_failure_loses_its_shards_text_to_a_redaction_that_began_meanwhile(tmp_path):
    output = settings.opened(tmp_path / "out")
    write = _WriteArrivals(output, None, settings.resolve(output, "m", {}))
    output.write_meta("settings", {"settings": {"redact": "numbers"}, "formats": ["txt"]})
    [news] = write.process(Failure("a", "/a", "damaged", "", metadata={"txt": "4929", "n": 1}))
    assert [failure.metadata for failure in news.outcomes.values()] == [{"n": 1}]


def test_a_renamed_archive_keeps_its_records(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "SETTLE_SECONDS", 0.1)
    [clip] = write_clips(tmp_path / "clips", 1).iterdir()
    shard = write_tar(tmp_path / "a.tar", [("x.wav", clip.read_bytes())])
    with watch(tmp_path / "*.tar") as output:
        wait_for(lambda: output.ids)
        shard.rename(tmp_path / "b.tar")
        wait_for(lambda: "b.tar/x.wav" in output.ids)
    assert output.ids == ["b.tar/x.wav"] and output.counts[0] == 1

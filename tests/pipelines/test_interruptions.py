"""Real processes, stopped in the middle."""

import errno
import os
import signal
import threading

import pytest

from tests.helpers import Result, descendants, is_gone, started, wait_for, write_clips

COUNT = 12
IN_PROCESSES = ("--direct_running_mode", "multi_processing", "--direct_num_workers", 2)


@pytest.fixture
def words(tmp_path, stand_in):
    folder = write_clips(tmp_path / "in", COUNT)
    flags = ("--language", "en", "--max_batch_size", 2, "--server_url", stand_in.url)
    return ("--input", folder, "--output", tmp_path / "out", *flags)


@pytest.fixture
def stalled(stand_in):
    """The server answers only the longer half of the clips, until the event is set."""
    release = threading.Event()
    stand_in.script = lambda asked: release.wait() and None if asked.seconds < 4.55 else None
    yield release
    release.set()


def records(tmp_path):
    return list(tmp_path.glob("out/transcripts/*.json"))


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_rerun_does_only_what_is_missing(words, stalled, stand_in, run, tmp_path, how, status):
    with started(*words) as process:
        wait_for(lambda: len(records(tmp_path)) >= 4 and len(stand_in.asked) == COUNT)
        family = descendants(process.pid)
        process.send_signal(how)
        log = process.communicate(timeout=10)[1]
    assert process.returncode == status and "Traceback" not in log
    wait_for(lambda: all(map(is_gone, family)), 10)
    kept = len(records(tmp_path))
    stalled.set()
    stand_in.asked.clear()
    result = run(*words)
    assert result.counts == (COUNT - kept, kept, 0)
    assert len(stand_in.asked) == COUNT - kept > 0
    assert result.ids == [f"{number:03}.wav" for number in range(COUNT)]


def test_worker_processes_end_with_a_killed_launcher(words, stalled, stand_in):
    with started(*words, *IN_PROCESSES) as process:
        wait_for(lambda: len(stand_in.asked) > 8)
        family = descendants(process.pid)
        process.kill()
        assert wait_for(lambda: all(map(is_gone, family)), 10)


def test_a_dead_worker_process_stops_the_run_instead_of_hanging_it(words, stalled, stand_in):
    with started(*words, *IN_PROCESSES) as process:
        wait_for(lambda: len(stand_in.asked) > 8)
        family = descendants(process.pid)
        for worker in descendants(process.pid, "sdk_worker_main")[-1:]:
            worker.kill()
        log = process.communicate(timeout=20)[1]
    assert process.returncode == 1 and "worker process died" in log
    wait_for(lambda: all(map(is_gone, family)), 10)


def test_a_full_disk_stops_the_run_and_leaves_whole_records(words, run, tmp_path, monkeypatch):
    replace = os.replace

    def until_full(source, target):
        if len(records(tmp_path)) >= 4 and str(target).startswith(str(tmp_path)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", until_full)
    assert "No space left" in run(*words, status=1).err
    wait_for(lambda: "pipeline" not in [thread.name for thread in threading.enumerate()])
    monkeypatch.setattr(os, "replace", replace)
    result = run(*words)
    assert result.summary["skipped"] >= 4
    assert len(result.ids) == len(set(result.ids)) == COUNT
    assert not list(result.folder.rglob("*.partial"))


def test_two_runs_at_once_do_each_recording_once(words, stand_in, tmp_path):
    with started(*words) as first, started(*words) as second:
        logs = [process.communicate(timeout=120)[1] for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), logs
    assert len(Result(0, "", "", tmp_path / "out").ids) == len(stand_in.asked) == COUNT

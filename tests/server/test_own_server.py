"""The real command with its own real server, treated badly."""

import contextlib
import importlib.util
import os
import signal

import psutil
import pytest
import requests

from tests.helpers import (
    TINY,
    WELCOME,
    Result,
    descendants,
    errors,
    is_gone,
    started,
    wait_for,
    write_clips,
)

pytestmark = pytest.mark.vllm
SERVER = "api_server"


def servers(process):
    """A forked engine has the server's command line until it takes a name of its own."""
    found = descendants(process.pid, SERVER)
    with contextlib.suppress(psutil.Error):
        return [server for server in found if "watchdog" in " ".join(server.parent().cmdline())]
    return []


@pytest.mark.slow
def test_a_server_that_hangs_and_then_dies_loses_no_word(tmp_path, recordings):
    write_clips(recordings / "many", 48, seconds=4.3)
    output = tmp_path / "out"
    flags = ("--model", TINY, "--language", "en", "--max_batch_size", 1)

    def finished():
        return len(list(output.rglob("*.txt")))

    with started("--input", recordings, "--output", output, *flags) as process:
        wait_for(finished, 300)
        [first] = servers(process)
        engine, *_encoders = descendants(process.pid, "EngineCore")  # parents come first
        engine.send_signal(signal.SIGSTOP)
        wait_for(lambda: is_gone(first), 90)
        before = finished()
        wait_for(lambda: finished() > before, 300)
        [second] = servers(process)
        second.kill()
        log = process.communicate(timeout=300)[1]
    result = Result(process.returncode, "", log, output)
    assert (result.status, result.counts) == (0, (50, 0, 0)), log
    assert log.count("Starting it again") == 2
    assert all(
        "the end of a narrow road" in row["text"]
        for row in result.rows
        if row["id"].startswith("many")
    )


@pytest.mark.slow
def test_worker_processes_share_one_private_server(tmp_path, recordings):
    write_clips(recordings / "many", 12)
    flags = ("--runner", "DirectRunner", "--direct_running_mode", "multi_processing")
    seen, statuses = set(), set()

    def watch():
        for server in servers(process):
            seen.add(server)
            with contextlib.suppress(psutil.Error, requests.ConnectionError):
                for connection in server.net_connections():
                    if connection.status == psutil.CONN_LISTEN:
                        assert connection.laddr.ip == "127.0.0.1"
                        url = f"http://127.0.0.1:{connection.laddr.port}/v1/models"
                        statuses.add(requests.get(url).status_code)
        return process.poll() is not None

    common = ("--input", "in", "--output", "out", "--model", TINY, "--max_batch_size", 2)
    with started(*common, *flags, "--direct_num_workers", 2, cwd=tmp_path) as process:
        wait_for(watch, 400)
        result = Result(process.returncode, "", process.stderr.read(), tmp_path / "out")
    assert (result.status, result.counts) == (0, (14, 0, 0)), result.err
    assert errors(WELCOME, result.text("welcome.flac.txt")) <= 1
    assert (len(seen), statuses) == (1, {401})
    phases = result.summary["server"]["startup_seconds"]
    assert min(phases["weights"], phases["warm_up"], phases["other"]) > 0
    assert phases.pop("total") == pytest.approx(sum(phases.values()), abs=0.05)
    wait_for(lambda: all(map(is_gone, seen)), 10)


def test_nothing_outlives_a_kill(tmp_path, recordings):
    with started("--input", recordings, "--output", tmp_path / "out", "--model", TINY) as process:
        wait_for(lambda: servers(process), 300)
        family = descendants(process.pid)
        os.kill(process.pid, signal.SIGKILL)
    assert wait_for(lambda: all(map(is_gone, family)), 10)


def test_a_bad_flag_fails_the_job_with_the_log_and_advice(command, tmp_path, recordings):
    flags = ("--model", TINY, "--vllm_server_kwargs", '{"no-such-flag": 1}')
    result = command("--input", recordings, "--output", tmp_path / "out", *flags)
    assert result.status == 1
    assert "unrecognized arguments: --no-such-flag" in result.err
    assert "Correct the flag" in result.err
    # Only the marks of an unfinished run are left, which hold no settings.
    left = [path.parent for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert sorted(left) == [tmp_path / "out/.state" / name for name in ("inputs", "pending")]


def test_a_plugin_that_fails_to_load_stops_the_run_and_is_named(tmp_path, recordings, monkeypatch):
    # As in a release that has moved a name which the plugin imports.
    release = tmp_path / "site/vllm-0.99.0+cpu.dist-info"
    release.mkdir(parents=True)
    (release / "METADATA").write_text("Name: vllm\nVersion: 0.99.0+cpu\n")
    plugin = tmp_path / "site/beam_whisper-0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: beam-whisper\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text(
        "[vllm.endpoint_plugins]\nbeam_whisper = vllm.moved_elsewhere:Plugin\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # so that no other test's server is found
    with started("--input", recordings, "--output", tmp_path / "out", "--model", TINY) as process:
        log = process.communicate(timeout=300)[1]
    assert process.returncode == 1
    _, message = log.split("Error: vLLM could not load beam-whisper's plugin.")
    assert "No module named 'vllm.moved_elsewhere'" in message
    assert "vLLM 0.99.0+cpu is not supported" in message
    assert not list((tmp_path / "out").rglob("*.txt"))


def test_a_missing_vllm_is_named(command, tmp_path, recordings, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "vllm" else find(n, *a)
    )
    result = command("--input", recordings, "--output", tmp_path / "out")
    assert result.status == 1
    assert "vLLM is not installed" in result.err
    assert "openai/whisper-base (the default on a CPU)" in result.err or "GPU" in result.err

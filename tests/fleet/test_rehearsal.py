"""The whole job on two machines of two processes each, which share only the storage emulator."""

import contextlib
import json
import subprocess

import pytest

from beam_whisper._core import storage
from benchmarks import emulator
from pipelines._runners import beam_options
from tests.fleet import runner
from tests.fleet.machine import lines
from tests.helpers import write_clips

_CLIPS = 12
_MODEL = "Qwen/Qwen3-ASR-0.6B"  # a name that needs no look-up, and whose words are not checked


@pytest.fixture
def rehearse(command, tmp_path, monkeypatch):
    if subprocess.run([*runner.UNSHARE, "true"]).returncode:
        pytest.skip("This user cannot make a pid namespace.")

    def rehearse(*names):
        """Gives the errors of the bundles that failed."""
        temp, failures = tmp_path / "t", []
        temp.mkdir()
        with emulator.cloud_storage(), contextlib.ExitStack() as stack:
            for clip in write_clips(tmp_path / "clips", _CLIPS).iterdir():
                storage.write(f"gs://b/in/{clip.name}", clip.read_bytes())
            machines = [stack.enter_context(runner.machine(n, tmp_path, temp)) for n in names]
            fleet = runner.Fleet(machines, failures)
            monkeypatch.setattr(beam_options, "create_runner", lambda name: fleet)
            result = command(
                *("--input=gs://b/in", "--output=gs://b/out", f"--model={_MODEL}", "--language=en"),
                *("--runner=Fleet", "--direct_num_workers=4", "--max_batch_size=1"),
            )
            assert result.status == 0, result.err
            [table] = storage.walk("gs://b/out/tables/")
            ids = sorted(json.loads(line)["id"] for line in storage.lines(table.path))
        assert ids == [f"{number:03}.wav" for number in range(_CLIPS)]
        assert sum(len(lines(path)) for path in tmp_path.glob("*.windows")) == _CLIPS
        return failures

    return rehearse


def test_each_machine_starts_one_server_and_each_record_is_made_once(rehearse, tmp_path):
    assert rehearse("one", "two") == []
    for name in ("one", "two"):
        assert len(lines(tmp_path / f"{name}.starts")) == 1
        assert lines(tmp_path / f"{name}.windows")


@pytest.mark.slow
def test_a_sick_machine_does_not_fail_the_job(rehearse, tmp_path):
    failures = rehearse("well", "sick")
    assert failures and all("fallen off the bus" in failure for failure in failures)
    assert len(lines(tmp_path / "well.starts")) == 1

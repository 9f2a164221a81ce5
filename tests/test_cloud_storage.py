import json

import numpy as np
import pytest
import soundfile
from gcp_storage_emulator import server as emulator

from beam_whisper._core import storage
from beam_whisper._transcriber import worker
from tests.helpers import SAMPLES, write_clips


@pytest.fixture
def requests(monkeypatch):
    """Runs the emulator with one bucket, gs://b. Gives each request's line and reply size."""
    seen = []
    close = emulator.Response.close

    def noted(response):
        seen.append((response._handler.requestline, len(response._content)))
        close(response)

    monkeypatch.setattr(emulator.Response, "close", noted)
    with emulator.create_server("127.0.0.1", 0, in_memory=True, default_bucket="b") as server:
        monkeypatch.setenv(
            "STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server._api._httpd.server_port}"
        )
        yield seen


def upload(folder, tmp_path, count):
    for path in write_clips(tmp_path / "clips", count).iterdir():
        storage.write(f"{folder}/{path.name}", path.read_bytes())


def counts(output="gs://b/out"):
    summary = json.loads(storage.read(f"{output}/summary.json"))
    return summary["transcribed"], summary["skipped"]


def test_a_bucket_resumes_by_listings_alone(run, requests, tmp_path):
    upload("gs://b/in", tmp_path, 12)
    run("--input", "gs://b/in", output="gs://b/out")
    assert counts() == (12, 0)
    requests.clear()
    run("--input", "gs://b/in/*.wav", output="gs://b/out")
    assert counts() == (0, 12)
    assert not [line for line, _ in requests if "007.wav" in line]
    assert len(list(storage.lines("gs://b/out/tables/transcripts-00000-of-00001.jsonl"))) == 12


def test_a_manifest_and_odd_object_names_stay_inside_the_output(run, requests, tmp_path):
    audio = (SAMPLES / "welcome.flac").read_bytes()
    storage.write("gs://b/in/a [1].flac", audio)
    storage.write("gs://b/lists/m.csv", "path,id\n../in/a [1].flac,../../up\n")
    result = run("--manifest", "gs://b/lists/m.csv", output=tmp_path / "deep/out")
    assert result.ids == ["../../up"]
    assert all(result.folder in path.parents for path in tmp_path.rglob("up*"))


def test_a_duration_is_read_without_a_download(requests, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(16_000 * 600, np.int16), 16_000)
    storage.write("gs://b/long.wav", (tmp_path / "long.wav").read_bytes())
    requests.clear()
    assert worker.seconds("gs://b/long.wav") == 600
    assert sum(size for _, size in requests) < 1_000_000


def test_a_night_touches_only_its_own_day(run, requests, tmp_path):
    for number, path in enumerate(write_clips(tmp_path / "clips", 4).iterdir()):
        storage.write(f"gs://b/in/2026/03/0{1 + number % 2}/{path.name}", path.read_bytes())
    dated = ("--input", "gs://b/in/{date:%Y/%m/%d}", "--date")
    run(*dated, "2026-03-01", output="gs://b/out")
    requests.clear()
    run(*dated, "2026-03-02", output="gs://b/out")
    assert counts() == (2, 0)
    lines = [line.replace("%2F", "/") for line, _ in requests]
    assert not [line for line in lines if "2026/03/01" in line or "2026-03-01" in line]
    unbounded = [line for line in lines if "prefix=" in line and "maxResults" not in line]
    # A day, half-written files, unfinished runs, and the hashes of what is soundless or erased.
    short = ("2026", "tables/.", ".state/pending/", ".state/soundless/", "erased/")
    assert not [line for line in unbounded if not any(part in line for part in short)]
    assert len(list(storage.walk("gs://b/out/tables/"))) == 2

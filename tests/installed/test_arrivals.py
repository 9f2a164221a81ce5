"""The page on arrivals, on real vLLM."""

import json
import os
import shlex
import shutil
import signal

import pytest
import requests

from beam_whisper._core import storage
from tests import manual
from tests.helpers import ROOT, SAMPLES, VOICEMAIL, WELCOME, Result, errors, wait_for
from tests.installed.user import WARM


def interrupted(process):
    process.send_signal(signal.SIGINT)
    return process.communicate(timeout=60)


def saved(process, path):
    wait_for(lambda: process.poll() is not None or storage.stat(str(path)), 120)
    assert process.poll() is None, process.stderr.read()
    return json.loads(storage.read(str(path)))


@pytest.mark.vllm
def test_watching_gives_the_records_of_a_batch_run(user):
    output = Result(0, "", "", user.home / "out")
    with user.started("beam-whisper transcribe --input recordings --output out --watch", WARM) as p:
        saved(p, output.folder / "transcripts/calls/voicemail.mp3.json")
        shutil.copy(SAMPLES / "lighthouse.ogg", user.home / "recordings/calls")
        saved(p, output.folder / "transcripts/calls/lighthouse.ogg.json")
        log = interrupted(p)[1]
    assert p.returncode == 130 and "saved calls/lighthouse.ogg" in log and "Warning" not in log
    assert output.counts == (3, 0, 0) and output.summary["encoder_passes"] >= 3
    assert errors(VOICEMAIL, output.record("calls/voicemail.mp3")["text"]) <= 1
    batch = user.run("beam-whisper transcribe --input recordings --output b", WARM, output="b")
    assert batch.ids == output.ids
    for name in batch.ids:
        one, other = batch.record(name), output.record(name)
        assert errors(one["text"], other["text"]) <= 1  # vLLM's sums depend on its batches
        assert all(one[key] == other[key] for key in ("source", "fingerprint", "settings"))


@pytest.mark.vllm
def test_a_pipeline_of_ones_own(user):
    user.write("example.py", manual.block("python", "WatchRecordings("))
    with user.started("python example.py") as process:
        for name in ("welcome.flac", "calls/voicemail.mp3"):
            saved(process, user.home / f"out/transcripts/{name}.json")
        assert interrupted(process)[0] == "Look at calls/voicemail.mp3\n"
    assert Result(0, "", "", user.home / "out").ids == ["calls/voicemail.mp3", "welcome.flac"]


@pytest.mark.vllm
@pytest.mark.slow
def test_each_object_gets_one_record_of_its_newest_content(user, bucket_with_notifications):
    bucket, inbox, out = (
        bucket_with_notifications,
        "gs://my-calls/inbox",
        "gs://my-transcripts/calls",
    )
    user.variables |= {name: value for name, value in os.environ.items() if "EMULATOR" in name}
    for name in ("my-calls", "my-transcripts"):
        url = f"{os.environ['STORAGE_EMULATOR_HOST']}/storage/v1/b"
        requests.post(url, json={"name": name}).raise_for_status()
    storage.write(f"{inbox}/old.flac", (SAMPLES / "welcome.flac").read_bytes())
    bucket.subscribe("calls")
    with user.started(
        "beam-whisper transcribe --subscription projects/my-project/subscriptions/calls "
        "--input gs://my-calls/inbox --output gs://my-transcripts/calls",
        WARM,
    ) as process:
        saved(process, f"{out}/transcripts/old.flac.json")
        bucket.publish(b"\xff no notification")
        bucket.upload(f"{inbox}/notes.txt", ROOT / "README.md")
        bucket.upload("gs://my-calls/elsewhere.flac", SAMPLES / "welcome.flac")
        bucket.notify(f"{inbox}/gone.wav")
        bucket.notify(f"{inbox}/old.flac", "OBJECT_DELETE")
        bucket.notify(f"{out}/transcripts/old.flac.json")
        for _ in range(2):
            bucket.upload(f"{inbox}/broken.wav", ROOT / "README.md")
            bucket.upload(f"{inbox}/a.mp3", SAMPLES / "welcome.flac")
        record = f"{out}/transcripts/a.mp3.json"
        assert errors(WELCOME, saved(process, record)["text"]) <= 1
        bucket.upload(f"{inbox}/a.mp3", SAMPLES / "voicemail.mp3")
        bucket.notify(f"{inbox}/a.mp3")
        wait_for(lambda: errors(VOICEMAIL, saved(process, record)["text"]) <= 1)
        assert "Traceback" not in interrupted(process)[1]
    [table] = storage.walk(f"{out}/tables/")
    rows = list(map(json.loads, storage.lines(table.path)))
    assert sorted(row["id"] for row in rows) == ["a.mp3", "old.flac"]
    assert json.loads(storage.read(record)) in rows
    summary = json.loads(storage.read(f"{out}/summary.json"))
    assert (summary["transcribed"], summary["ignored"]) == (3, 1)
    assert summary["failures_by_reason"] == {"bad_message": 1, "not_audio": 1}


def test_deploying_and_a_dry_run_of_its_job(user_with_no_server):
    user = user_with_no_server
    (user.home / "deploy").symlink_to(ROOT / "deploy")
    with user.offline():
        printed = user.run(
            "python deploy/deploy.py --project my-project --region us-central1 --on_arrival "
            "--input gs://my-calls/inbox --output gs://my-transcripts/calls --dry_run"
        ).out
        for part in ("topics create", "subscriptions create", "--object-prefix=inbox"):
            assert part in printed
        assert "scheduler" not in printed
        [parameters] = (word for word in shlex.split(printed) if word.startswith("--parameters="))
        result = user.run(
            "beam-whisper transcribe --runner DataflowRunner --project my-project "
            "--region us-central1 --temp_location gs://my-project-beam-whisper/temp",
            shlex.join(f"--{pair}" for pair in parameters.split("^")[2].split("~"))
            + " --dry_run=True",
        )
    for part in ("type:nvidia-l4", "until you drain it", "built, and not submitted"):
        assert part in result.err

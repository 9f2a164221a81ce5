import json
import re
import shlex
import subprocess
import sys

import pytest
from google.cloud.dataflow_v1beta3 import LaunchFlexTemplateRequest, TemplateMetadata

from beam_whisper import __version__
from pipelines._runners import template
from tests.helpers import ROOT

METADATA = (ROOT / "deploy/metadata.json").read_text()
PARAMETERS = {parameter["name"]: parameter for parameter in json.loads(METADATA)["parameters"]}


def dry_run(*added):
    flags = "--project my-project --region us-central1 --output gs://text/out --dry_run"
    more = "--input gs://calls/{date:%Y/%m/%d} --bigquery_table calls.text --parameter language=de"
    command = [sys.executable, ROOT / "deploy/deploy.py", *flags.split(), *more.split(), *added]
    return shlex.split(subprocess.check_output(command, text=True, env={"PATH": ""}))


@pytest.fixture(scope="module")
def words():
    return dry_run()


def values(words, flag):
    return {word.removeprefix(f"{flag}=") for word in words if word.startswith(f"{flag}=")}


def test_the_metadata_lists_the_real_options():
    assert TemplateMetadata.from_json(METADATA).name == "beam-whisper"
    remedy = "Run: python -m pipelines._runners.template > deploy/metadata.json"
    assert template.metadata() + "\n" == METADATA, remedy


def test_the_launch_body_is_googles_request_and_builds_the_job(words, command):
    [body] = values(words, "--message-body")
    launch = LaunchFlexTemplateRequest.from_json(body).launch_parameter
    assert launch.job_name == "beam-whisper-nightly"
    assert launch.container_spec_gcs_path in words
    for name, value in launch.parameters.items():
        assert all(re.search(pattern, value) for pattern in PARAMETERS[name].get("regexes", ()))
    result = command(
        *(f"--{name}={value}" for name, value in launch.parameters.items()),
        *("--overwrite=false", "--runner=DataflowRunner", "--project=my-project", "--region=r"),
        *(f"--temp_location={launch.environment.temp_location}", "--dry_run=True"),
    )
    assert result.status == 0, result.err


def test_the_schedule_places_the_workers():
    flags = (
        "--network inner --subnetwork regions/r/subnetworks/s --private_ips --kms_key projects/k "
        "--worker_zone r-b --machine_type g2-standard-16 --num_workers 6 --max_hours 2"
    )
    [body] = values(dry_run(*flags.split()), "--message-body")
    asked = LaunchFlexTemplateRequest.from_json(body).launch_parameter.environment
    assert (asked.network, asked.subnetwork) == ("inner", "regions/r/subnetworks/s")
    assert (asked.ip_configuration.name, asked.kms_key_name) == ("WORKER_IP_PRIVATE", "projects/k")
    assert (asked.worker_zone, asked.machine_type) == ("r-b", "g2-standard-16")
    assert (asked.num_workers, asked.max_workers) == (6, 6)
    assert list(asked.additional_experiments) == ["max_workflow_runtime_walltime_seconds=7200"]


def test_the_images_tag_follows_what_is_in_them(words):
    image = values(words, "--image")
    assert values(dry_run("--schedule", "0 5 * * *", "--max_workers", "9"), "--image") == image
    assert values(dry_run("--model", "openai/whisper-large-v3"), "--image") != image


def test_the_alert_watches_this_job():
    [policy] = values(dry_run("--alert", "ops@example.com", "--name", "calls"), "--policy")
    query = json.loads(policy)["conditions"][0]["conditionPrometheusQueryLanguage"]["query"]
    assert all(part in query for part in ('job_name="calls"', "is_failed", "absent_over_time"))


def test_no_account_gets_a_broad_role(words):
    roles = values(words, "--role")
    assert "projects/my-project/roles/beamWhisperWorker" in roles
    assert "roles/dataflow.worker" not in roles  # it opens every bucket
    assert not [role for role in roles if re.search(r"[/.](owner|editor|admin)$", role)]


def test_the_worker_may_read_each_bucket_that_the_job_names():
    words = dry_run("--parameter", "replacements=gs://lists/names.csv")
    worker = "--member=serviceAccount:beam-whisper-worker@my-project.iam.gserviceaccount.com"
    reading = [worker, "--role=roles/storage.objectViewer"]
    buckets = {word for at, word in enumerate(words) if words[at + 1 : at + 3] == reading}
    assert buckets == {"gs://calls", "gs://lists"}


def test_a_parameter_gets_the_roles_and_the_notification_of_its_flag():
    words = dry_run(
        *("--on_arrival", "--parameter", "input=gs://other/in"),
        *("--parameter", "bigquery_table=others.text"),
    )
    assert words[words.index("--event-types=OBJECT_FINALIZE") - 2] == "gs://other"
    assert any("ON SCHEMA `my-project.others`" in word for word in words)


def test_the_images_agree_on_their_versions():
    worker, launcher, pins, build, setup = (
        (ROOT / name).read_text()
        for name in (
            "Dockerfile.worker",
            "deploy/Dockerfile.launcher",
            "deploy/requirements.txt",
            "deploy/cloudbuild.yaml",
            "setup.py",
        )
    )
    [python], [beam] = (
        re.findall(f"ARG {name}_VERSION=(.+)", worker) for name in ("PYTHON", "BEAM")
    )
    assert f"ARG PYTHON_VERSION={python}" in launcher and f'_PYTHON_VERSION: "{python}"' in build
    assert f"ARG BEAM_WHISPER_VERSION={__version__}\n" in worker
    assert f"apache-beam=={beam}\n" in pins
    assert "\nboto3==" in pins and ".[s3]" in launcher
    assert f"vllm=={re.findall(r'vllm.audio.==([0-9.]+)', setup)[0]}\n" in pins

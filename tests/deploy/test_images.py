"""Builds each image as far as can be done with no engine, and uses it with no network."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile

import pytest
import requests

from beam_whisper._core import storage
from benchmarks import emulator
from pipelines._runners import image as launchers_check
from tests.deploy import docker
from tests.helpers import ROOT, SAMPLES, TINY, VOICEMAIL, errors
from tests.installed.user import AUDIO, User
from tests.server import official_vllm

pytestmark = [pytest.mark.slow, pytest.mark.vllm]
_TWO_ENGINES_ON_ONE_CPU = {"VLLM_CPU_SIM_MULTI_NUMA": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
# As in a container that has no way out: loopback alone, and Docker's 64 MB of shared memory.
_CONTAINER = (
    *("unshare", "--map-root-user", "--net", "--mount", "sh", "-c"),
    'ip link set lo up && mount -t tmpfs -o size=64m shm /dev/shm && exec "$@"',
    "sh",
)


def built(kind, folder, **arguments):
    checkout, dockerfile = docker.untidy_checkout(folder / "checkout"), docker.DOCKERFILES[kind]
    sent = docker.context(docker.cloud_builds_client(), checkout, dockerfile, folder / "context")
    shutil.rmtree(checkout)
    return docker.build(sent, dockerfile, folder / "root", **arguments)


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    image = built("worker", tmp_path_factory.mktemp("worker"), MODEL=TINY)
    yield image
    shutil.rmtree(image.root)


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    image = built("launcher", tmp_path_factory.mktemp("launcher"))
    yield image
    shutil.rmtree(image.root)


@pytest.fixture(scope="module")
def temp():
    with tempfile.TemporaryDirectory() as folder:
        yield folder


def pretend_gpus(image, count):
    official_vllm.move_to_the_cpu(image.prefix)
    listing = "".join(f"echo 'GPU {number}: made up'\n" for number in range(count))
    (tool := image.root / "tools/nvidia-smi").write_text(f"#!/bin/sh\n{listing}")
    tool.chmod(0o755)


def user_of(image, home, temp, **variables):
    """With a home of its own, so that none of this machine's caches stands in for the image's."""
    return User(home, temp, image.variables | {"HOME": str(home)} | variables)


@pytest.fixture(scope="module")
def container(worker, temp, tmp_path_factory):
    """The worker image's server on what it takes for two GPUs. Gives the way in to it."""
    pretend_gpus(worker, 2)
    variables = official_vllm.VARIABLES | _TWO_ENGINES_ON_ONE_CPU
    user = user_of(worker, tmp_path_factory.mktemp("server"), temp, **variables)
    user.wrapper = _CONTAINER
    flags = shlex.quote(json.dumps(official_vllm.FLAGS))
    command = f"beam-whisper serve --model {TINY} --vllm_server_kwargs {flags} --verbose"
    with user.serve(command) as server:
        log = user.read("serve.log")
        [release] = re.findall(r"^vllm==(.+)", (ROOT / "deploy/requirements.txt").read_text(), re.M)
        assert f"(v{release})" in log and "--data-parallel-size 2" in log
        places = ("--user", "--net", "--mount", "--preserve-credentials")
        yield ["nsenter", f"--target={server.pid}", *places]


@pytest.mark.parametrize("kind", docker.DOCKERFILES)
def test_it_holds_the_packages_whole_and_nothing_stray(kind, request, tmp_path, temp):
    image = request.getfixturevalue(kind)
    [installed] = image.prefix.glob("lib/python*/site-packages")
    assert docker.package_files(installed) == docker.package_files(ROOT)
    assert not docker.files_in(image.root / "opt/beam-whisper") & set(docker.STRAYS)
    user = user_of(image, tmp_path, temp)
    where = user.run("python -c 'import beam_whisper._core.storage.s3 as s3; print(s3.__file__)'")
    assert where.out.startswith(str(installed))


def test_the_workers_labels_are_the_launchers_versions(worker, launcher, tmp_path, temp):
    code = "import json, pipelines._runners.image as i; print(json.dumps(i.launcher_versions()))"
    labelled = {n: worker.labels[label] for n, label in launchers_check._VERSION_LABELS.items()}
    for image in (worker, launcher):
        assert json.loads(user_of(image, tmp_path, temp).run(f"python -c '{code}'").out) == labelled
    assert (worker.root / "opt/vllm-cache" / docker.COMPILED.split("/", 2)[2]).exists()


def test_the_launcher_writes_the_nightly_job(launcher, tmp_path, temp):
    flags = (
        "--project my-project --region us-central1 --input gs://b/in/{date} --output gs://b/out "
        "--parameter speakers=2 --parameter redact=all --parameter date=2026-03-01 --dry_run"
    )
    deploy = [sys.executable, ROOT / "deploy/deploy.py", *flags.split()]
    words = shlex.split(subprocess.check_output(deploy, text=True, env={"PATH": ""}))
    [body] = {word.partition("=")[2] for word in words if word.startswith("--message-body=")}
    parameters = json.loads(body)["launchParameter"]["parameters"]
    # The rest is what Google's launcher program adds.
    given = (
        f"{shlex.join(f'--{name}={value}' for name, value in parameters.items())} --no_auth "
        "--runner=DataflowRunner --project=my-project --region=us-central1 --max_num_workers=4 "
        "--temp_location=gs://staging/temp --template_location=gs://staging/job.json"
    )
    with emulator.cloud_storage():
        storage.write("gs://b/in/2026-03-01/a.flac", (SAMPLES / "welcome.flac").read_bytes())
        url = os.environ["STORAGE_EMULATOR_HOST"]
        requests.post(f"{url}/storage/v1/b", json={"name": "staging"}).raise_for_status()
        user = user_of(launcher, tmp_path, temp, STORAGE_EMULATOR_HOST=url)
        with user.offline():
            user.run('python "$FLEX_TEMPLATE_PYTHON_PY_FILE"', given)
        job = json.loads(storage.read("gs://staging/job.json"))
    [pool] = job["environment"]["workerPools"]
    assert pool["machineType"] == "g2-standard-8"
    images = {each["containerImage"] for each in pool["sdkHarnessContainerImages"]}
    assert images == {parameters["sdk_container_image"]}


def transcribe_the_call(user, container, more=""):
    user.wrapper = container
    shutil.copy(AUDIO / "bank.opus", user.home)
    flags = f"--model {TINY} --speakers 2 --redact all --timestamps word {more}"
    result = user.run("beam-whisper transcribe --input bank.opus --output out", flags)
    assert result.summary["server"]["startup_seconds"]["total"] == 0  # so it was the container's
    turns = re.findall(r"^(S\d): (.+)", result.text("bank.opus.txt"), re.MULTILINE)
    assert [speaker for speaker, _ in turns] == ["S1", "S2", "S1", "S2", "S1"]
    assert "my name is [NAME]" in turns[1][1] and "number is [NUMBER]" in turns[3][1]
    assert not user.files_with("Johnson")
    assert -1 < result.record("bank.opus")["avg_logprob"] < 0  # only our own route gives it


def test_the_worker_transcribes_with_speakers_and_redaction(worker, container, tmp_path, temp):
    transcribe_the_call(user_of(worker, tmp_path, temp), container)


def test_the_launchers_job_does_so_on_the_worker(launcher, worker, container, tmp_path, temp):
    """As on Dataflow, one installation pickles the job and the other runs it."""
    variables = [f"{name}={value}" for name, value in worker.variables.items() if name != "TMPDIR"]
    harness = ["python", "-m", "apache_beam.runners.worker.sdk_worker_main"]
    flags = [
        *("--runner=PortableRunner", "--job_endpoint=embed"),
        "--environment_type=beam:env:harness_subprocess_python:v1",
        f"--environment_config={shlex.join(['env', *variables, f'HOME={tmp_path}', *harness])}",
    ]
    transcribe_the_call(user_of(launcher, tmp_path, temp), container, shlex.join(flags))


def test_an_image_with_canary_transcribes_with_no_network(tmp_path, temp):
    model = "nvidia/canary-1b-v2"
    image = built("worker", tmp_path, MODEL=model)
    pretend_gpus(image, 1)
    user = user_of(image, tmp_path, temp, **official_vllm.VARIABLES)
    user.wrapper = _CONTAINER
    flags = f"--vllm_server_kwargs {shlex.quote(json.dumps(official_vllm.FLAGS))} --timestamps word"
    shutil.copy(SAMPLES / "voicemail.mp3", tmp_path)
    command = f"beam-whisper transcribe --input voicemail.mp3 --output out --model {model}"
    record = user.run(command, flags).record("voicemail.mp3")
    shutil.rmtree(image.root)
    assert (image.labels["beam-whisper.model"], record["language"]) == (model, "en")
    assert errors(VOICEMAIL, record["text"]) <= 1 and record["segments"][0]["words"]

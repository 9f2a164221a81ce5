"""The model that deploy.py bakes into the image, and gives the job."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.helpers import ROOT

_FLAGS = "--project p --region us-central1 --input gs://calls --output gs://text/out --dry_run"


def deploy(flags):
    """With no installed package, as on a machine that has only gcloud."""
    command = [sys.executable, "-S", ROOT / "deploy/deploy.py", *f"{_FLAGS} {flags}".split()]
    return subprocess.run(command, text=True, env={"PATH": ""}, capture_output=True)


@pytest.mark.parametrize(
    ("flags", "baked", "is_named"),
    [
        ("", "openai/whisper-large-v3-turbo", False),
        ("--parameter task=translate", "openai/whisper-large-v3", False),
        ("--model small", "openai/whisper-small", True),
        ("--parameter model=small", "openai/whisper-small", True),
        ("--model nvidia/canary-1b-v2 --parameter language=de", "nvidia/canary-1b-v2", True),
        ("--parameter model=someone/asr --parameter prompt=Ann", "someone/asr", True),
    ],
)
def test_the_image_holds_the_jobs_model(flags, baked, is_named):
    words = shlex.split(deploy(flags).stdout)
    assert any(f"_MODEL={baked}," in word for word in words)
    [body] = {word.partition("=")[2] for word in words if word.startswith("--message-body=")}
    parameters = json.loads(body)["launchParameter"]["parameters"]
    assert parameters.get("model") == (baked if is_named else None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model larg", "Did you mean 'large'?"),
        ("--model ./tuned", "built from the hub"),
        ("--model turbo --parameter task=translate", "cannot translate"),
        ("--model nvidia/canary-1b-v2 --parameter prompt=Ann", "cannot use a prompt"),
        ("--model nvidia/canary-1b-v2 --parameter language=Japanese", "does not know Japanese"),
        ("--on_arrival --machine_type a3-highgpu-1g", "needs Flex-start"),
        ("--input gs://calls-*/in", "one gs:// bucket"),
    ],
)
def test_what_would_fail_at_night_is_refused(flags, message):
    result = deploy(flags)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr

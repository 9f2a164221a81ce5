"""What the images are built from: all of the packages, and nothing that lies beside them."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.deploy import docker
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return docker.untidy_checkout(tmp_path_factory.mktemp("context") / "checkout")


def test_every_file_of_the_packages_is_listed():
    patterns = re.findall(r"^!/(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert not [pattern for pattern in patterns if "**" in pattern]
    listed = {str(path.relative_to(ROOT)) for pattern in patterns for path in ROOT.glob(pattern)}
    missing = docker.package_files(ROOT) - listed
    lines = sorted({"!/" + re.sub(r"[^/]+\.py$", "*.py", name) for name in missing})
    assert not lines, "Add to .dockerignore:\n" + "\n".join(lines)


@pytest.mark.parametrize("dockerfile", docker.DOCKERFILES.values())
@pytest.mark.parametrize("whose", ["Cloud Build's", "this machine's"])
def test_the_client_sends_the_sources_and_nothing_else(checkout, whose, dockerfile, tmp_path):
    client = docker.cloud_builds_client() if whose == "Cloud Build's" else shutil.which("docker")
    if not client:
        pytest.skip("Docker is not installed.")
    sent = docker.context(client, checkout, dockerfile, tmp_path / "sent")
    assert docker.files_in(sent) - {".dockerignore"} == docker.package_files(ROOT) | {
        *(dockerfile, "README.md", "pyproject.toml", "setup.py", "deploy/requirements.txt"),
        *("deploy/download_models.py", "deploy/compile-cache/.gitignore", docker.COMPILED),
    }
    for instruction, rest in docker.steps(sent / dockerfile):
        if instruction == "COPY" and not rest.startswith("--from"):
            assert all((sent / source).exists() for source in rest.split()[:-1]), rest


def test_the_wheel_holds_the_packages_and_nothing_else(checkout, tmp_path):
    source = shutil.copytree(checkout, tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, source], check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == docker.package_files(ROOT), "See package_data in setup.py."


def test_deploying_stops_at_code_that_the_images_would_lack(checkout, tmp_path):
    source = shutil.copytree(checkout, tmp_path / "source")
    (source / "beam_whisper/mine").mkdir()
    (source / "beam_whisper/mine/step.py").touch()
    flags = "--project p --region r --input gs://a --output gs://b --dry_run"
    command = [sys.executable, source / "deploy/deploy.py", *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True, env={"PATH": ""})
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith("Add to .dockerignore:\n!/beam_whisper/mine/*.py\n")

"""The two images and the Flex Template."""

import argparse
import hashlib
import re
import sys
from pathlib import Path

from _steps.deployment import Deployment
from _steps.gcloud import ROOT, Command, stop

_METADATA = "deploy/metadata.json"
_PACKAGES = ("beam_whisper", "pipelines")
_FASTER_MACHINE = "--machine-type=e2-highcpu-8"
# Cloud Build keeps some projects to a few regions. These are among them, by a region's first word.
_OPEN_REGIONS = {
    "africa": "europe-west1",
    "asia": "asia-east1",
    "australia": "australia-southeast1",
    "europe": "europe-west1",
    "me": "europe-west1",
    "southamerica": "southamerica-east1",
}
_REGION_REFUSED = r"cannot run builds in this region|no concurrent builds quota"
_MACHINE_REFUSED = r"machine.?type|highcpu|quota"


def source_digest(given: argparse.Namespace) -> str:
    """Changes with anything that goes into the images or the template."""
    digest = hashlib.sha256(f"{given.image_model} {given.python_version}".encode())
    for path in [*uploaded_files(), ROOT / _METADATA]:
        digest.update(f"\0{path.relative_to(ROOT).as_posix()}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def uploaded_files() -> list[Path]:
    lists = "".join((ROOT / name).read_text() for name in (".dockerignore", ".gcloudignore"))
    allowed = re.findall(r"^!/(.+)", lists, re.MULTILINE)
    return sorted({path for pattern in allowed for path in ROOT.glob(pattern) if path.is_file()})


def check_sources() -> None:
    """An image without one of the modules would build, and fail at night."""
    modules = {path for package in _PACKAGES for path in (ROOT / package).rglob("*.py")}
    if left_out := modules - set(uploaded_files()):
        lines = sorted({f"!/{path.parent.relative_to(ROOT).as_posix()}/*.py" for path in left_out})
        sys.exit("\n".join(["The images would lack some code. Add to .dockerignore:", *lines]))


def images_and_template(deployment: Deployment) -> None:
    given, gcloud, images = deployment.given, deployment.gcloud, deployment.images
    build_template = gcloud.command(
        "dataflow flex-template build",
        deployment.template,
        f"--image={images['launcher']}",
        "--sdk-language=PYTHON",
        f"--metadata-file={_METADATA}",
    )
    images_exist, template_exists = [], []
    if not given.tag:  # a tag of the user's own says nothing of what the image holds
        describe = "artifacts docker images describe"
        images_exist = [gcloud.command(describe, image) for image in images.values()]
        template_exists = [gcloud.command("storage objects describe", deployment.template)]
    _build_images(deployment, unless=images_exist)
    gcloud.run(build_template, unless=template_exists)


def _build_images(deployment: Deployment, unless: list[Command]) -> None:
    """New projects often have no quota for the faster machine, or for the job's region."""
    region, machine = deployment.given.region, [_FASTER_MACHINE]
    open_region = _OPEN_REGIONS.get(region.partition("-")[0], "us-central1")
    while error := deployment.gcloud.attempt(_submission(deployment, region, machine), unless):
        unless = []
        if machine and _says(error, _MACHINE_REFUSED) and not _says(error, _REGION_REFUSED):
            print("Cloud Build refused the faster machine. Taking the default.", file=sys.stderr)
            machine = []
        elif region != open_region and _says(error, f"{_REGION_REFUSED}|quota"):
            print(f"Cloud Build refused {region}. Building in {open_region}.", file=sys.stderr)
            region, machine = open_region, [_FASTER_MACHINE]
        else:
            stop(error)


def _says(error: str, pattern: str) -> bool:
    return bool(re.search(pattern, error, re.IGNORECASE))


def _submission(deployment: Deployment, region: str, machine: list[str]) -> Command:
    given = deployment.given
    values = {f"_{kind.upper()}_IMAGE": image for kind, image in deployment.images.items()}
    values |= {"_MODEL": given.image_model, "_PYTHON_VERSION": given.python_version}
    builder = f"projects/{given.project}/serviceAccounts/{deployment.account('builder')}"
    return deployment.gcloud.command(
        "builds submit",
        ".",
        f"--region={region}",
        "--config=deploy/cloudbuild.yaml",
        f"--gcs-source-staging-dir={deployment.bucket}/source",
        f"--service-account={builder}",
        "--substitutions=" + ",".join(f"{name}={value}" for name, value in values.items()),
        *machine,
    )

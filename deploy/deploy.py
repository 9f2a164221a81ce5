#!/usr/bin/env python3
"""Builds the images and the Flex Template, and schedules the nightly job. Needs only gcloud.

Running it again updates what it made.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_ROOT = Path(__file__).resolve().parents[1]
_REPOSITORY = "beam-whisper"
_APIS = ("artifactregistry", "cloudbuild", "cloudscheduler", "compute", "dataflow", "iam")


class _Step(NamedTuple):
    command: list[str]
    unless: list[str] | None = None  # a command that succeeds if the step is not needed


class _Deployment:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._given = arguments
        self._project, self._region = arguments.project, arguments.region
        self._bucket = arguments.staging_bucket or f"gs://{self._project}-beam-whisper"
        self._template = f"{self._bucket}/templates/{arguments.name}.json"
        registry = f"{self._region}-docker.pkg.dev/{self._project}/{_REPOSITORY}"
        self._images = {
            kind: f"{registry}/{kind}:{arguments.tag}" for kind in ("worker", "launcher")
        }

    def steps(self) -> Iterator[_Step]:
        apis = [*_APIS, "bigquery"] if self._given.bigquery_table else _APIS
        yield _Step(self._gcloud("services enable", *(f"{api}.googleapis.com" for api in apis)))
        place = f"--location={self._region}"
        yield self._create(
            "artifacts repositories", [_REPOSITORY, place], "--repository-format=docker"
        )
        yield self._create(
            "storage buckets", [self._bucket], place, "--uniform-bucket-level-access"
        )
        for job in ("builder", "worker", "scheduler"):
            yield _Step(
                self._gcloud("iam service-accounts create", f"beam-whisper-{job}"),
                unless=self._gcloud("iam service-accounts describe", self._account(job)),
            )
        yield from self._grants()
        yield from self._builds()
        yield from self._schedule()

    def _grants(self) -> Iterator[_Step]:
        given = self._given
        project = ("projects", self._project, "--condition=None")
        repository = ("artifacts repositories", _REPOSITORY, f"--location={self._region}")
        staging = ("storage buckets", self._bucket)
        grants = [
            ("builder", "logging.logWriter", project),
            ("builder", "artifactregistry.writer", repository),
            ("builder", "storage.objectViewer", staging),
            ("worker", "dataflow.worker", project),
            ("worker", "artifactregistry.reader", repository),
            ("worker", "storage.objectAdmin", staging),
            (
                "worker",
                "storage.objectViewer",
                ("storage buckets", _bucket(given.input or given.manifest)),
            ),
            ("worker", "storage.objectUser", ("storage buckets", _bucket(given.output))),
            ("scheduler", "dataflow.developer", project),
            ("scheduler", "storage.objectViewer", staging),
            (
                "scheduler",
                "iam.serviceAccountUser",
                ("iam service-accounts", self._account("worker")),
            ),
        ]
        for job, role, (kind, *resource) in grants:
            binding = (f"--member=serviceAccount:{self._account(job)}", f"--role=roles/{role}")
            yield _Step(self._gcloud(f"{kind} add-iam-policy-binding", *resource, *binding))
        if given.bigquery_table:
            *owner, dataset, _ = re.split(r"[:.]", given.bigquery_table)
            owner_project, member = owner[-1] if owner else self._project, self._account("worker")
            binding = (f"--member=serviceAccount:{member}", "--role=roles/bigquery.jobUser")
            yield _Step(
                self._gcloud(
                    "projects add-iam-policy-binding", owner_project, "--condition=None", *binding
                )
            )
            grant = (
                f"GRANT `roles/bigquery.dataEditor` ON SCHEMA `{owner_project}.{dataset}` "
                f'TO "serviceAccount:{member}"'
            )
            yield _Step(
                ["bq", f"--project_id={self._project}", "query", "--nouse_legacy_sql", grant]
            )

    def _builds(self) -> Iterator[_Step]:
        values = {f"_{kind.upper()}_IMAGE": image for kind, image in self._images.items()}
        values |= {"_MODEL": self._given.model, "_PYTHON_VERSION": self._given.python_version}
        yield _Step(
            self._gcloud(
                "builds submit",
                ".",
                f"--region={self._region}",
                "--config=deploy/cloudbuild.yaml",
                f"--gcs-source-staging-dir={self._bucket}/source",
                f"--service-account=projects/{self._project}/serviceAccounts/{self._account('builder')}",
                "--substitutions=" + ",".join(f"{name}={value}" for name, value in values.items()),
            )
        )
        yield _Step(
            self._gcloud(
                "dataflow flex-template build",
                self._template,
                f"--image={self._images['launcher']}",
                "--sdk-language=PYTHON",
                "--metadata-file=deploy/metadata.json",
            )
        )

    def _schedule(self) -> Iterator[_Step]:
        job = [self._given.name, f"--location={self._region}"]
        launch = f"projects/{self._project}/locations/{self._region}/flexTemplates:launch"
        settings = [
            f"--schedule={self._given.schedule}",
            "--time-zone=Etc/UTC",
            f"--uri=https://dataflow.googleapis.com/v1b3/{launch}",
            "--http-method=POST",
            f"--oauth-service-account-email={self._account('scheduler')}",
            f"--message-body={json.dumps(self._launch_body())}",
        ]
        header = "Content-Type=application/json"
        yield _Step(
            self._gcloud("scheduler jobs create http", *job, *settings, f"--headers={header}"),
            unless=self._gcloud("scheduler jobs update http", *job, *settings),
        )

    def _launch_body(self) -> dict[str, Any]:
        given = vars(self._given)
        names = ("input", "manifest", "output", "model", "bigquery_table")
        parameters = {name: given[name] for name in names if given[name]}
        if "{date" in (given["input"] or given["manifest"]):
            parameters["days"] = "2"  # catches late files, and a night that was missed
        parameters |= {"sdk_container_image": self._images["worker"], **dict(given["parameter"])}
        return {
            "launchParameter": {
                # Dataflow refuses a second job of this name while one runs, so none overlap.
                "jobName": given["name"],
                "containerSpecGcsPath": self._template,
                "parameters": parameters,
                "environment": {
                    "serviceAccountEmail": self._account("worker"),
                    "tempLocation": f"{self._bucket}/temp",
                    "stagingLocation": f"{self._bucket}/staging",
                    "maxWorkers": given["max_workers"],
                },
            }
        }

    def _create(self, kind: str, resource: list[str], *flags: str) -> _Step:
        exists = self._gcloud(f"{kind} describe", *resource)
        return _Step(self._gcloud(f"{kind} create", *resource, *flags), unless=exists)

    def _gcloud(self, command: str, *words: str) -> list[str]:
        return ["gcloud", *command.split(), *words, f"--project={self._project}", "--quiet"]

    def _account(self, job: str) -> str:
        return f"beam-whisper-{job}@{self._project}.iam.gserviceaccount.com"


def _bucket(path: str) -> str:
    return "/".join(path.split("/")[:3])


def _in_a_bucket(path: str) -> str:
    if not re.match(r"gs://[^/{]+(/|$)", path):
        raise argparse.ArgumentTypeError(f"{path!r} is not a gs:// path")
    return path.rstrip("/")


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    known = json.loads((_ROOT / "deploy/metadata.json").read_bytes())["parameters"]
    if not equals or name not in (parameter["name"] for parameter in known):
        raise argparse.ArgumentTypeError("give NAME=VALUE, with a name from deploy/metadata.json")
    return name, value


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--project", required=True)
    add("--region", required=True)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--input", type=_in_a_bucket, help="such as 'gs://calls/{date:%%Y/%%m/%%d}'"
    )
    source.add_argument("--manifest", type=_in_a_bucket)
    add("--output", type=_in_a_bucket, required=True)
    add("--bigquery_table", help="[PROJECT:]DATASET.TABLE, in a dataset that exists")
    add("--model", default="openai/whisper-large-v3", help="baked into the worker image")
    add("--parameter", type=_parameter, action="append", default=[], metavar="NAME=VALUE")
    add("--schedule", default="0 2 * * *", help="in cron's form, UTC (%(default)s)")
    add("--name", default="beam-whisper-nightly", help="of the schedule and its jobs")
    add("--max_workers", type=int, default=4, help="at most your GPU quota (%(default)s)")
    add("--staging_bucket", type=_in_a_bucket, help="(gs://PROJECT-beam-whisper)")
    add("--python_version", default="3.11", help="of both images (%(default)s)")
    add("--tag", default=time.strftime("%Y%m%d-%H%M%S"), help="of both images (the time)")
    add("--dry_run", "--dry-run", action="store_true", help="print the commands and run none")
    return parser.parse_args()


def _run(step: _Step) -> None:
    if step.unless and subprocess.run(step.unless, capture_output=True).returncode == 0:
        return
    # A new service account takes a moment to become known to the other services.
    waits = (10, 30) if "add-iam-policy-binding" in step.command else ()
    for wait in (0, *waits):
        time.sleep(wait)
        if subprocess.run(step.command, cwd=_ROOT, stdout=subprocess.DEVNULL).returncode == 0:
            return
    sys.exit("That command failed. Mend the cause and run this script again.")


def _main() -> None:
    arguments = _parse()
    for step in _Deployment(arguments).steps():
        guard = f"{shlex.join(step.unless)} >/dev/null 2>&1 ||\n  " if step.unless else ""
        print(guard + shlex.join(step.command), flush=True)
        try:
            if not arguments.dry_run:
                _run(step)
        except FileNotFoundError as error:
            sys.exit(f"{error.filename} is not installed. It comes with the Google Cloud CLI.")


if __name__ == "__main__":
    _main()

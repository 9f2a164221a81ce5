"""The command line of deploy.py."""

import argparse
import json
import re
from collections.abc import Callable
from typing import Any

from _steps import model
from _steps.gcloud import ROOT

_NIGHTLY = {"schedule": "0 2 * * *", "max_hours": 22, "alert_after_hours": 25}


def parse(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--project", required=True)
    parser.add_argument("--region", required=True)
    parser.add_argument(
        "--dry_run", "--dry-run", action="store_true", help="print the commands and run none"
    )
    _add_job(parser.add_argument_group("the job"))
    _add_workers(parser.add_argument_group("its workers"))
    _add_schedule(parser.add_argument_group("its schedule"))
    _add_build(parser.add_argument_group("the build"))
    given = parser.parse_args()
    _take_flags_from_parameters(parser, given)
    _complete_for_its_kind(parser, given)
    given.max_workers = given.max_workers or max(4, given.num_workers or 0)
    if (given.num_workers or 0) > given.max_workers:
        parser.error("--num_workers is above --max_workers")
    if given.no_build and not given.tag:
        parser.error("--no_build needs the --tag of an earlier deployment")
    try:
        given.image_model = model.for_the_image(given)
    except ValueError as error:
        parser.error(str(error))
    # If none is named, the job keeps the model that its output was made with.
    given.model = given.model and given.image_model
    return given


def _take_flags_from_parameters(parser: argparse.ArgumentParser, given: argparse.Namespace) -> None:
    """The roles, the notification and the image must be those of the job as it will run."""
    checks = {"input": _in_a_bucket, "output": _in_a_bucket, "bigquery_table": _table, "model": str}
    given.parameter = dict(given.parameter)
    for name in checks.keys() & given.parameter.keys():
        try:
            setattr(given, name, checks[name](given.parameter.pop(name)))
        except argparse.ArgumentTypeError as error:
            parser.error(str(error))


def _complete_for_its_kind(parser: argparse.ArgumentParser, given: argparse.Namespace) -> None:
    given.name = given.name or f"beam-whisper-{'arrivals' if given.on_arrival else 'nightly'}"
    if "subscription" in given.parameter:
        parser.error("--on_arrival makes the subscription")
    if not given.on_arrival:
        for name, default in _NIGHTLY.items():
            setattr(given, name, getattr(given, name) or default)
        return
    for name in (*_NIGHTLY, "manifest", "date", "days", "catch_up", "max_failed_share"):
        if vars(given).get(name) or name in given.parameter:
            parser.error(f"{name} is for the nightly job, not for --on_arrival")
    if "{date" in given.input + given.output:
        parser.error("--on_arrival takes paths with no date: give the folder above it")
    if re.fullmatch("a3-highgpu-[124]g", given.machine_type or ""):
        parser.error(f"{given.machine_type} needs Flex-start, which is not for --on_arrival")


def _add_job(group: Any) -> None:
    add = group.add_argument
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--input", type=_in_a_bucket, help="such as 'gs://calls/{date:%%Y/%%m/%%d}'"
    )
    source.add_argument("--manifest", type=_in_a_bucket)
    add("--output", type=_in_a_bucket, required=True)
    add("--bigquery_table", type=_table, help="[PROJECT:]DATASET.TABLE, in a dataset that exists")
    arrival = "a streaming job, fed by the bucket's notifications, instead of a nightly one"
    add("--on_arrival", "--on-arrival", action="store_true", help=arrival)
    add("--parameter", type=_parameter, action="append", default=[], metavar="NAME=VALUE")


def _add_workers(group: Any) -> None:
    add = group.add_argument
    add("--machine_type", help="which also chooses the GPU (g2-standard-8)")
    add("--num_workers", type=_positive(int), metavar="N", help="to start with")
    add("--max_workers", "--max_num_workers", type=_positive(int), metavar="N", help="at most (4)")
    add("--worker_zone", "--zone", metavar="ZONE")
    add("--network")
    subnetwork = _matching(r"(https://.+/)?regions/.+/subnetworks/.+", "regions/R/subnetworks/NAME")
    add("--subnetwork", type=subnetwork, help="regions/R/subnetworks/NAME, or a Shared VPC's URL")
    add("--private_ips", "--no_use_public_ips", action="store_true", help="no public addresses")
    add("--kms_key", "--dataflow_kms_key", metavar="KEY", help="projects/.../cryptoKeys/NAME")


def _add_schedule(group: Any) -> None:
    add = group.add_argument
    add("--schedule", help=f"in cron's form, UTC ({_NIGHTLY['schedule']})")
    name = _matching("[a-z]([-a-z0-9]*[a-z0-9])?", "made of small letters, digits and hyphens")
    add("--name", type=name, help="of the job, and its schedule or its topic and subscription")
    add("--max_hours", type=_positive(float), help=f"a job's time limit ({_NIGHTLY['max_hours']})")
    add(
        "--alert",
        type=_matching(
            r"[\w.+-]+@[\w.-]+|projects/[^/]+/notificationChannels/\w+",
            "an e-mail address or projects/PROJECT/notificationChannels/ID",
        ),
        action="append",
        metavar="EMAIL",
        help="whom to tell of a failed or missing night; or a notification channel. Repeatable",
    )
    add(
        "--alert_after_hours",
        type=_positive(int),
        help=f"with no job ({_NIGHTLY['alert_after_hours']})",
    )


def _add_build(group: Any) -> None:
    add = group.add_argument
    add("--model", help="of the job, and baked into the worker image (turbo)")
    add("--staging_bucket", type=_in_a_bucket, help="(gs://PROJECT-beam-whisper)")
    add("--python_version", default="3.11", help="of both images (%(default)s)")
    add("--tag", help="of both images (a digest of their source, built only if it is new)")
    add("--no_build", action="store_true", help="use the images that --tag names as they are")


def _matching(pattern: str, form: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
        return text

    return checked


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
        return kind(text)

    return number


def _in_a_bucket(path: str) -> str:
    """gcloud would grant the roles on every bucket that a wildcard fits."""
    return _matching(r"gs://[\w.-]+(/.*)?", "a path in one gs:// bucket")(path).rstrip("/")


def _table(text: str) -> str:
    return _matching(r"([\w-]+[:.])?\w+\.[\w-]+", "[PROJECT:]DATASET.TABLE")(text)


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    parameters = json.loads((ROOT / "deploy/metadata.json").read_bytes())["parameters"]
    patterns = {parameter["name"]: parameter.get("regexes", ()) for parameter in parameters}
    if not equals or name not in patterns:
        raise argparse.ArgumentTypeError("give NAME=VALUE, with a name from deploy/metadata.json")
    for pattern in patterns[name]:  # Dataflow would refuse it only at night
        _matching(pattern, f"a {name}, which must match {pattern}")(value)
    return name, value

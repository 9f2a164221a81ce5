"""Launching on Dataflow: defaults, and the mistakes that would cost ten minutes to find there."""

import argparse
import logging
import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    S3Options,
    SetupOptions,
    StandardOptions,
    TestOptions,
    WorkerOptions,
)

from beam_whisper._core import storage
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._server import flags
from pipelines._cli.program import say
from pipelines._commands.transcribe.configuration import Job
from pipelines._runners import image as _image

_LOG = logging.getLogger(__name__)


def check(
    arguments: argparse.Namespace, options: PipelineOptions, paths: Mapping[str, Sequence[str]]
) -> None:
    """`paths` are what the workers read and write, by flag."""
    cloud, workers = options.view_as(GoogleCloudOptions), options.view_as(WorkerOptions)
    for name in ("project", "region", "temp_location"):
        if not getattr(cloud, name):
            raise UsageError(f"Dataflow needs --{name}.")
    if not workers.sdk_container_image:
        raise UsageError("Dataflow needs --sdk_container_image, built from Dockerfile.worker.")
    if not cloud.no_auth:
        paths = {**paths, "temp_location": (cloud.temp_location,)}
    for name, given in paths.items():
        for path in given:
            if not storage.is_remote(path):
                raise UsageError(f"--{name} {path} is a local path. Workers need a gs:// one.")
    _question_schemes(paths, options)
    if urlsplit(arguments.server_url or "").hostname in ("localhost", "127.0.0.1", "::1"):
        raise UsageError("--server_url names this machine, which the workers cannot reach.")
    if arguments.server_url and arguments.right_fitting:
        raise UsageError("--right_fitting has no GPU to give: with --server_url, no step has one.")
    if (arguments.model or "").startswith((".", "~")):
        raise UsageError("--model is a local folder. Give a hub name, or a path in the image.")
    for name in flags.SECRET_FLAGS.keys() & flags.normalise(arguments.vllm_server_kwargs):
        raise UsageError(
            f"Leave {name} out of --vllm_server_kwargs: it would be stored in the job."
        )
    if options.view_as(StandardOptions).streaming and not arguments.subscription:
        raise UsageError("This is a batch job. For a streaming one, give --subscription.")


def _question_schemes(paths: Mapping[str, Sequence[str]], options: PipelineOptions) -> None:
    """Only warnings, since an image of the user's own may bring a client or credentials."""
    schemes = {path.partition("://")[0] for given in paths.values() for path in given}
    if "s3" in schemes and not options.view_as(S3Options).s3_access_key_id:
        _LOG.warning(
            "The workers do not get this machine's AWS credentials. Unless the image has its own, "
            "give --s3_access_key_id and --s3_secret_access_key."
        )
    for scheme in sorted(schemes - {"gs", "s3"}):
        _LOG.warning("Dockerfile.worker has clients for gs:// and s3://, not for %s://.", scheme)


def is_offline(options: PipelineOptions) -> bool:
    return options.view_as(TestOptions).dry_run or options.view_as(GoogleCloudOptions).no_auth


def may_read_buckets(options: PipelineOptions) -> bool:
    return not is_offline(options) or bool(os.environ.get("STORAGE_EMULATOR_HOST"))


def may_ask_bigquery(options: PipelineOptions) -> bool:
    return not is_offline(options) or bool(os.environ.get("BIGQUERY_EMULATOR_HOST"))


def complete(options: PipelineOptions, job: Job) -> None:
    """Checks the image, and fills in the defaults."""
    cloud, workers = options.view_as(GoogleCloudOptions), options.view_as(WorkerOptions)
    image = workers.sdk_container_image
    own_server = not job.handler._server.url
    _image.check(image, job.settings.model if own_server else None, is_offline(options))
    cloud.job_name = cloud.job_name or f"beam-whisper-{job.output.run.name.lower()}"
    setup = options.view_as(SetupOptions)
    if setup.sdk_location == "default":
        setup.sdk_location = "container"
    for name in ("temp_location", "staging_location"):
        if re.fullmatch("gs://[^/]+", getattr(cloud, name) or ""):  # Beam would ignore it
            setattr(cloud, name, f"{getattr(cloud, name)}/temp")
    say(f"Image:        {image}")


def submit(pipeline: beam.Pipeline, options: PipelineOptions, wait: bool) -> bool:
    """True if the job has run to its end."""
    cloud = options.view_as(GoogleCloudOptions)
    result = pipeline.run()
    if options.view_as(TestOptions).dry_run or cloud.template_location:
        say("The job was built, and not submitted.")
        return False
    job = result.job_id()
    page = f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{job}"
    say(f"Submitted:    {page}?project={cloud.project}")
    wait = wait and not options.view_as(StandardOptions).no_wait_until_finish
    if not wait or is_offline(options):
        return False
    say("Waiting for the job. It goes on if you press Ctrl-C.")
    try:
        state = result.wait_until_finish()
    except Exception as error:
        raise JobError(f"The job failed: {str(error).strip()[-2000:]}") from error
    if state != "DONE":
        raise JobError(f"The job ended as {state}.")
    return True

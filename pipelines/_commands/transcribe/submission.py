"""Hands the job to Dataflow or a cluster, after all the checks that need no worker."""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from beam_whisper import _sources
from beam_whisper._core.errors import UsageError
from beam_whisper._core.work import Work
from beam_whisper._sinks import bigquery
from beam_whisper._sources.inputs import Inputs
from beam_whisper._sources.place import Place
from beam_whisper.io import FindRecordings, SkipFinished, WriteTranscripts
from pipelines._cli import program
from pipelines._cli.program import say
from pipelines._commands.transcribe.configuration import Job
from pipelines._commands.transcribe.ending import conclude
from pipelines._runners import beam_options, dataflow, dataflow_workers, portable, right_fitting
from pipelines._runners.beam_options import Where

# A template's launch has 12 minutes. A manifest's row may cost a request of its own.
_MAX_FILES, _FILES_A_ROW = 50_000, 25
# Adds the steps to the pipeline, and gives the run's summary.
Build = Callable[[beam.Pipeline, Job], beam.PCollection]


def check(arguments: argparse.Namespace, options: PipelineOptions, inputs: Inputs) -> None:
    paths = {"input": inputs.paths, "manifest": inputs.manifests, "output": (inputs.output,)}
    for name in ("replacements", "voices"):
        if path := getattr(arguments, name):
            paths[name] = (path,)
    if arguments.subscription:
        options.view_as(StandardOptions).streaming = True
    elif arguments.watch:
        raise UsageError("--watch is for this machine. For a streaming job, give --subscription.")
    if _is_dataflow(options):
        dataflow.check(arguments, options, paths)
    else:
        portable.question(paths)


def may_look(options: PipelineOptions) -> bool:
    return not _is_dataflow(options) or dataflow.may_read_buckets(options)


def submit(build: Build, job: Job, arguments: argparse.Namespace, options: PipelineOptions) -> int:
    say(f"Model: {job.model_note}")
    if _is_dataflow(options):
        return _to_dataflow(build, job, arguments, options)
    pipeline = _built(build, job, options)
    _check_destinations(job, options)
    portable.run(pipeline)
    return conclude(job.ending)


def _to_dataflow(
    build: Build, job: Job, arguments: argparse.Namespace, options: PipelineOptions
) -> int:
    dataflow.complete(options, job)
    is_fitted = arguments.right_fitting
    hints = dataflow_workers.set_up_streaming(options, is_fitted) if job.is_stream else {}
    gpus = None if arguments.server_url else dataflow_workers.ask_for_gpus(options, is_fitted)
    _check_destinations(job, options)
    if not gpus:
        dataflow_workers.do_without_gpus(options, "the server is elsewhere")
    elif not job.is_stream and may_look(options) and _has_nothing_to_do(job):
        dataflow_workers.do_without_gpus(options, "there is nothing to transcribe")
        build, gpus = _build_without_inference, None
    else:
        say(f"Accelerator:  {gpus}{', for inference alone' if is_fitted else ''}")
    dataflow_workers.set_limits(options)
    pipeline = _built(build, job, options)
    if gpus and is_fitted:
        hints["accelerator"] = gpus
    right_fitting.hint(pipeline, hints)
    has_ended = dataflow.submit(pipeline, options, wait=not (arguments.no_wait or job.is_stream))
    return conclude(job.ending) if has_ended else program.DONE


def _check_destinations(job: Job, options: PipelineOptions) -> None:
    is_dataflow, table = _is_dataflow(options), job.output.bigquery_table
    if may_look(options):
        job.output.check_writable()
    if not (is_dataflow and dataflow.is_offline(options)):
        job.ending.expect()
    if table and (not is_dataflow or dataflow.may_ask_bigquery(options)):
        bigquery.Table(table).check()


def _built(build: Build, job: Job, options: PipelineOptions) -> beam.Pipeline:
    pipeline = beam_options.new_pipeline(options)
    summary = build(pipeline, job)
    if not job.is_stream:  # the launcher may be gone by then, so the job itself must fail
        _ = summary | "Settle" >> beam.Map(job.ending.settle)
    return pipeline


def _is_dataflow(options: PipelineOptions) -> bool:
    return beam_options.where(options) is Where.DATAFLOW


def _has_nothing_to_do(job: Job) -> bool:
    """False, too, if finding out would take the launcher too long."""
    files = 0
    for place in job.inputs.places():
        is_first = True
        for item in _sources.read(place):
            files += _FILES_A_ROW if place.is_manifest else 1
            if files > _MAX_FILES or isinstance(item, Place):
                return False
            if is_first and isinstance(item, Work):
                is_first = False
                if not job.output.look_up(item.stem).etag:
                    return False
    return not (files and _has_pending(job))


def _build_without_inference(pipeline: beam.Pipeline, job: Job) -> beam.PCollection:
    """It still makes the summary and the tables. What arrives after the launch waits a run."""
    found = pipeline | FindRecordings(job.inputs)
    pending = found.recordings | _skip_finished(job)
    return (pending.skipped, found.failures, found.ignored) | WriteTranscripts(job.output)


def _has_pending(job: Job) -> bool:
    job = replace(job, output=replace(job.output, read_only=True))
    with tempfile.TemporaryDirectory() as folder:
        sign, pipeline = Path(folder, "pending"), beam_options.pipeline_here()
        found = pipeline | FindRecordings(job.inputs)
        _ = (found.recordings | _skip_finished(job)).recordings | beam.Map(_touch, sign)
        pipeline.runner.run_pipeline(pipeline, pipeline.options).wait_until_finish()
        return sign.exists()


def _skip_finished(job: Job) -> SkipFinished:
    return SkipFinished(job.output, job.handler, job.settings)


def _touch(_: Any, path: Any) -> None:
    path.touch()

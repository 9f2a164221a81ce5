"""Takes `transcribe` from its arguments to its exit status: here, elsewhere, or as a plan."""

import argparse
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import GoogleCloudOptions

from beam_whisper._core import streams
from beam_whisper._core.errors import UsageError
from beam_whisper._core.progress import Progress
from beam_whisper._server import hardware
from beam_whisper._sinks import bigquery
from beam_whisper._store import summary
from beam_whisper._store.output import Output, Run
from beam_whisper._store.settings import recall
from beam_whisper._transcriber import worker
from pipelines._cli.lock import turn_at
from pipelines._cli.program import INTERRUPTED, say
from pipelines._commands.transcribe import configuration, flags, plan, submission
from pipelines._commands.transcribe.configuration import Job
from pipelines._commands.transcribe.ending import conclude
from pipelines._commands.transcribe.submission import Build
from pipelines._runners import beam_options, local, local_workers
from pipelines._runners.beam_options import Where
from pipelines._runners.display import Arrivals


def launch(
    build: Build, arguments: argparse.Namespace, beam_flags: Sequence[str], started: float
) -> int:
    options = beam_options.checked(beam_flags)
    flags.check_complete(arguments)
    FileSystems.set_options(options)
    where = beam_options.where(options)
    for name in ("no_wait", "right_fitting"):
        if getattr(arguments, name) and where is not Where.DATAFLOW:
            raise UsageError(f"--{name} is for --runner DataflowRunner.")
    inputs = configuration.places(arguments)
    output = inputs.output
    submits = where is not Where.HERE and not arguments.plan
    if submits:
        submission.check(arguments, options, inputs)
    can_look = not submits or submission.may_look(options)
    if can_look:
        inputs = configuration.checked(arguments, configuration.caught_up(arguments, inputs))

    def resolve(progress: Progress) -> Job:
        folder = Output(output, run=Run(started), progress=progress)
        folder = recall(folder) if can_look else folder
        project = options.view_as(GoogleCloudOptions).project
        return configuration.resolve(arguments, inputs, folder, project, where)

    if submits:
        return submission.submit(build, resolve(Progress()), arguments, options)
    with local.open_channel() as channel:
        job = resolve(channel.progress)
        if arguments.plan:
            return plan.show(job, channel)
        if job.is_stream:
            local_workers.choose_for_a_stream(options, beam_flags, hardware.detect())
            return _stream_here(build, job, beam_options.new_pipeline(options), channel)
        batch_size = job.handler._batching.size_limit
        local_workers.choose(options, beam_flags, inputs, batch_size, hardware.detect())
        pipeline = beam_options.new_pipeline(options)
        with turn_at(output) as waited:
            return _run_here(build, resolve(channel.progress) if waited else job, pipeline, channel)


def _run_here(build: Build, job: Job, pipeline: beam.Pipeline, channel: local.Channel) -> int:
    _prepare(build, job, pipeline)
    with worker.closing(job.handler._server):
        local.run(pipeline, channel)
    return conclude(job.ending, settle=True)


def _stream_here(build: Build, job: Job, pipeline: beam.Pipeline, channel: local.Channel) -> int:
    """It takes no turn at the output, or an erase would wait for ever."""
    _prepare(build, job, pipeline)
    say(f"Watching {job.subscription or ', '.join(job.inputs.paths)}. Ctrl-C ends the run.")
    display = Arrivals()
    with worker.closing(job.handler._server):
        try:
            local.run(pipeline, channel, display)
        except KeyboardInterrupt:
            say("Interrupted. Bringing the tables and the report up to date.")
        finally:
            streams.close_all()
    for event in channel.news():
        display.note(event)
    if summary.read(job.output):  # unless it was interrupted as it began
        conclude(job.ending, is_stream=True)
    return INTERRUPTED


def _prepare(build: Build, job: Job, pipeline: beam.Pipeline) -> None:
    # Better refused now than after hours.
    job.output.check_writable()
    job.ending.expect()
    say(f"Model: {job.model_note}")
    if job.output.bigquery_table:
        bigquery.Table(job.output.bigquery_table).check()
    build(pipeline, job)

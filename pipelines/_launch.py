"""Takes `transcribe` from its arguments to its exit status: here, on Dataflow, or as a plan."""

import argparse
import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator, Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_whisper import _storage, _worker
from beam_whisper._errors import JobError, UsageError
from beam_whisper._transforms import bigquery
from beam_whisper._transforms.memory import Memory, recall
from beam_whisper._transforms.summary import Run
from pipelines import _beam_options, _dataflow, _local, _options, _plan, _program, _work
from pipelines._closing import conclude
from pipelines._program import say
from pipelines._work import Work

Build = Callable[[beam.Pipeline, Work], None]


def launch(
    build: Build, arguments: argparse.Namespace, beam_flags: Sequence[str], started: float
) -> int:
    options = _beam_options.checked(beam_flags)
    _options.check_complete(arguments)
    FileSystems.set_options(options)
    run = Run(started)
    on_dataflow = _beam_options.is_dataflow(options)
    if arguments.no_wait and not on_dataflow:
        raise UsageError("--no_wait is for --runner DataflowRunner.")
    inputs, output = _work.places(arguments)
    submits = on_dataflow and not arguments.plan
    if submits:
        _dataflow.check(arguments, options, inputs, output)
    can_look = not submits or _dataflow.may_read_buckets(options)
    if can_look:
        inputs.check(output)

    def resolve() -> Work:
        memory = recall(output) if can_look else Memory({})
        project = options.view_as(GoogleCloudOptions).project
        return _work.resolve(arguments, memory, run, project, on_dataflow)

    work = resolve()
    if arguments.plan:
        return _plan.show(work)
    if submits:
        return _submit(build, work, options, wait=not arguments.no_wait)
    pipeline = _beam_options.new_pipeline(options)
    with _turn_at(output) as waited:
        work = resolve() if waited else work
        say(f"Model: {work.model_note}")
        if work.output.bigquery_table:
            bigquery.Table(work.output.bigquery_table)  # better refused now than after hours
        build(pipeline, work)
        with _worker.closing(work.handler._server):
            _local.run(pipeline)
        return conclude(work)


def _submit(build: Build, work: Work, options: PipelineOptions, wait: bool) -> int:
    say(f"Model: {work.model_note}")
    _dataflow.complete(options, work)
    pipeline = _beam_options.new_pipeline(options)
    build(pipeline, work)
    return conclude(work) if _dataflow.submit(pipeline, options, wait) else _program.DONE


@contextlib.contextmanager
def _turn_at(output: str) -> Iterator[bool]:
    """Says whether it had to wait. Two runs at once would be safe, but do the work twice."""
    if _storage.is_remote(output):
        yield False
        return
    try:
        os.makedirs(output, exist_ok=True)
        folder = os.open(output, os.O_RDONLY)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"--output {output} is a file, or below one. Give a folder.") from None
    except OSError as error:
        raise JobError(f"Cannot write to {output}: {error.strerror}.") from None
    try:
        if not os.access(output, os.W_OK):
            raise JobError(f"Cannot write to {output}: it is read-only.")
        yield _lock(folder)
    finally:
        os.close(folder)


def _lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("Another run is writing to this output. Waiting for it to end.")
        fcntl.flock(folder, fcntl.LOCK_EX)
        return True
    except OSError:
        pass  # some network filesystems have no locks
    return False

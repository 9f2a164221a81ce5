"""Transcribes a folder, a bucket or a manifest. `python -m pipelines.transcribe --help`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipelines._cli import program
from pipelines._commands.transcribe import flags

if TYPE_CHECKING:
    from apache_beam import PCollection, Pipeline

    from pipelines._commands.transcribe.configuration import Job

__all__ = ["main"]


def _build(pipeline: "Pipeline", job: "Job") -> "PCollection":
    # Imported late, so that `--help` does not wait for Beam.
    from beam_whisper import Transcribe
    from beam_whisper.io import FindRecordings, SkipFinished, WatchRecordings, WriteTranscripts

    output, handler = job.output, job.handler
    # Paths and durations only: these steps may shuffle.
    if job.is_stream:
        found = pipeline | WatchRecordings(job.inputs, subscription=job.subscription)
    else:
        found = pipeline | FindRecordings(job.inputs)
    pending = found.recordings | SkipFinished(output, handler, job.settings)
    # Fused with the writing: each batch is saved as it ends, and audio never leaves its worker.
    results = pending.recordings | Transcribe(handler, job.inference_args)
    for_the_summary = (results.failures, pending.skipped, found.failures, found.ignored)
    return (results.transcripts, *for_the_summary) | WriteTranscripts(output, handler=handler)


@program.with_exit_status
def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line `argv`, and returns its exit status."""
    started = time.time()
    arguments, beam_flags = flags.parser().split(argv)
    program.set_up_logging(arguments.verbose)
    from pipelines._commands.transcribe import launch

    return launch.launch(_build, arguments, beam_flags, started)


if __name__ == "__main__":
    program.run(main)

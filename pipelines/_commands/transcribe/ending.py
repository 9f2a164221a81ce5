"""How a run ends: its verdict, the note of the days that it has finished, and its last lines."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from beam_whisper._core.errors import JobError
from beam_whisper._core.units import spoken_duration
from beam_whisper._sources.inputs import Inputs
from beam_whisper._store import unfinished
from beam_whisper._store.output import Output
from beam_whisper._store.summary import check_failures, failures, read
from beam_whisper._store.watermark import Watermark
from pipelines._cli import program
from pipelines._cli.program import counted, say

_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class Ending:
    output: Output
    inputs: Inputs
    max_failed_share: float | None
    watermark: Watermark | None

    def expect(self) -> None:
        unfinished.begin(self.output, self.inputs)
        if self.watermark:
            self.watermark.begin(self.inputs.days)

    def settle(self, summary: Any) -> None:
        """The days of a run that fails stay unfinished, so the next one reads them again."""
        unfinished.end(self.output, self.inputs)
        check_failures(self.output, summary, self.max_failed_share)
        if self.watermark:
            self.watermark.finish(self.inputs.days)


def conclude(ending: Ending, settle: bool = False, is_stream: bool = False) -> int:
    """A job on other machines has settled its ending itself."""
    output = ending.output
    if not (summary := read(output)):
        raise JobError(f"The run ended without writing its summary to {output.path}.")
    failed = summary["failed"]
    ignored = f", {counted(summary['ignored'], 'other file')} ignored" if summary["ignored"] else ""
    say(
        f"Done: {summary['transcribed']:,} transcribed, {summary['skipped']:,} skipped as finished,"
        f" {failed:,} failed{ignored}."
    )
    if summary["erased"]:
        say(f"Left out: {counted(summary['erased'], 'recording')}, erased earlier.")
    if failed:
        for failure in itertools.islice(failures(output), _FAILURES_SHOWN):
            say(f"  {failure.id}: {failure.message} [{failure.reason}]")
    if failed > _FAILURES_SHOWN:
        say(f"  All are in failures.jsonl: {_listed(summary['failures_by_reason'])}.")
    if summary["warnings_by_code"]:
        say(f"Warnings to check in the report: {_listed(summary['warnings_by_code'])}.")
    if summary["transcribed"] and not is_stream:  # whose time is mostly waiting
        start = (summary["server"] or {}).get("startup_seconds", {}).get("total")
        say(
            f"Speed: {spoken_duration(summary['audio_seconds'])} of audio in "
            f"{spoken_duration(summary['wall_seconds'])}, {summary['speed']:,.1f}× real time"
            + (f" (the server's start took {start:.0f} s)." if start else ".")
        )
    _show_files(summary, output)
    say(f"Transcripts: {output.at('transcripts/')}\nReport:      {output.at('report.html')}")
    try:
        if settle:
            ending.settle(summary)
    except JobError:
        if (failed, summary["transcribed"]) != (1, 0):  # one bad file says nothing of the run
            raise
    return program.SOME_FAILED if failed or summary["not_redacted"] else program.DONE


def _show_files(summary: Mapping[str, Any], output: Output) -> None:
    if count := summary["kept_copies"]:
        say(f"Kept in {output.at('replaced/')}: {counted(count, 'record')} that may hold edits.")
    for path in summary["not_redacted"]:
        say(f"NOT redacted: {path}")
    if summary["not_redacted"]:
        say("Those files are damaged, edited or somebody else's. Correct or delete them yourself.")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())

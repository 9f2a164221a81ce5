"""The flags of `transcribe`. A default of None lets the output's own setting stand."""

import argparse
import math
from typing import Any

from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import SETTINGS, Settings
from beam_whisper._sinks import FORMATS
from pipelines._cli.parsing import (
    Parser,
    add_switch,
    day,
    json_object,
    listed,
    positive_float,
    positive_int,
    share,
)

_DESCRIPTION = """\
Transcribes recordings with Whisper. Run the same command again to resume, or to add new files.

examples:
  %(prog)s --input recordings/ --output out/
  %(prog)s --input 'gs://calls/**/*.mp3' --output gs://calls-text \\
      --language de --formats txt,srt,parquet --runner DataflowRunner --project P \\
      --region us-central1 --temp_location gs://calls-tmp/temp --sdk_container_image IMAGE"""
_EPILOG = """\
Beam's own flags (--runner, --project, ...) pass through. Hyphens work in place of underscores.
Exit status: 0 all done, 3 some recordings failed, 2 wrong usage, 1 could not finish,
130 interrupted."""


def check_complete(arguments: argparse.Namespace) -> None:
    revises = arguments.redact or arguments.replacements
    if not (arguments.input or arguments.manifest or arguments.subscription or revises):
        raise UsageError("Give --input or --manifest, and --output. --help shows examples.")
    if not arguments.output:
        raise UsageError("Give --output, the folder for the transcripts.")
    if is_stream(arguments) and arguments.max_failed_share is not None:
        raise UsageError("--max_failed_share is for a run that ends. A stream goes on.")


def is_stream(arguments: argparse.Namespace) -> bool:
    return bool(arguments.watch or arguments.subscription)


def parser() -> Parser:
    usage = "%(prog)s (--input PATH | --manifest FILE) --output DIR [flags]"
    flags = Parser("beam-whisper transcribe", usage, _DESCRIPTION, _EPILOG)
    _add_input(flags.add_argument_group("input"))
    _add_output(flags.add_argument_group("output"))
    _add_transcription(flags.add_argument_group("transcription"))
    _add_speed(flags.add_argument_group("server and batches"))
    run = flags.add_argument_group("the run")
    add_switch(run, "--plan", "say what would be done, and do nothing")
    add_switch(run, "--overwrite", "redo recordings that were finished with other settings")
    run.add_argument(
        "--redo_below",
        type=_logprob,
        metavar="LOGPROB",
        help="redo only records whose avg_logprob is lower, with this run's settings",
    )
    run.add_argument(
        "--max_failed_share",
        type=share,
        metavar="SHARE",
        help="fail the job if more of the recordings fail, such as 0.05 (only if all do)",
    )
    add_switch(run, "--right_fitting", "on Dataflow, give a GPU to inference alone")
    add_switch(run, "--no_wait", "submit a Dataflow job and exit")
    add_switch(run, "--verbose", "show Beam's and vLLM's logs")
    return flags


def _add_input(group: Any) -> None:
    add = group.add_argument
    many = {"action": "extend", "nargs": "+", "default": [], "type": _path}
    add("--input", **many, metavar="PATH", help="a file, archive, folder or glob; repeatable")
    add("--manifest", **many, metavar="FILE", help="CSV, TSV, JSON Lines, Parquet or .xlsx")
    add("--audio_column", metavar="NAME", help="the column of a Parquet input with the audio")
    add("--input_root", type=_path, metavar="DIR", help="what recordings' ids are relative to")
    add(
        "--date", type=day, metavar="DAY", help="fills {date:%%Y/%%m/%%d} in paths (yesterday, UTC)"
    )
    add("--days", type=positive_int, metavar="N", help="read N days that end with --date (1)")
    catch_up = "also read the days since the last finished one (unless --date is given)"
    add_switch(group, "--catch_up", catch_up, default=None)
    add_switch(group, "--watch", "go on with each new recording as it arrives, until interrupted")
    notified = "the same by a bucket's Pub/Sub notifications: projects/P/subscriptions/S"
    add("--subscription", type=_path, metavar="NAME", help=notified)


def _add_output(group: Any) -> None:
    add = group.add_argument
    add("--output", metavar="DIR", help="a folder, local or in a bucket")
    add("--formats", type=listed, metavar="LIST", help=f"of {','.join(FORMATS)} (txt,jsonl)")
    add("--bigquery_table", metavar="SPEC", help="also keep the rows in PROJECT:DATASET.TABLE")
    add(
        "--max_line_width",
        type=positive_int,
        metavar="N",
        help="characters in a subtitle line (42)",
    )
    add("--max_line_count", type=positive_int, metavar="N", help="lines in a subtitle (2)")
    add("--max_cue_secs", type=positive_float, metavar="N", help="seconds of a subtitle (7)")


def _add_transcription(group: Any) -> None:
    add = group.add_argument
    default = "turbo on a GPU, or large-v3 to translate; base on a CPU"
    add("--model", metavar="NAME", help=f"a Whisper's size, a hub name or a folder ({default})")
    for name, setting in SETTINGS.items():
        if isinstance(getattr(Settings, name), bool):
            add_switch(group, f"--{name}", setting.help, default=None)
        else:
            add(f"--{name}", metavar=setting.metavar, choices=setting.choices, help=setting.help)


def _add_speed(group: Any) -> None:
    add = group.add_argument
    add("--vllm_server_kwargs", type=json_object, metavar="JSON", help="any vLLM server flags")
    add("--server_url", metavar="URL", help="use a running server; its key is $VLLM_API_KEY")
    add("--request_timeout_secs", type=positive_float, metavar="N", help="for one window's answer")
    add("--batch_bucket_boundaries", type=_numbers, metavar="LIST", help="in seconds (30,120,600)")
    add("--max_batch_size", type=positive_int, metavar="N", help="recordings in a batch (32)")
    add("--max_batch_audio_secs", type=positive_float, metavar="N", help="audio in a batch (600)")


def _path(text: str) -> str:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def _numbers(text: str) -> list[float]:
    return [positive_float(word) for word in listed(text)]


def _logprob(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not -math.inf < number <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or less, such as -0.5")
    return number

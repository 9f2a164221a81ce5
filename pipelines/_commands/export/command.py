"""`beam-whisper export`: subtitles, training manifests and silenced audio from an output."""

import argparse
import contextlib
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from beam_whisper._core.errors import UsageError
from pipelines._cli import parsing, program
from pipelines._cli.program import counted

if TYPE_CHECKING:  # slow to import, and --help needs neither
    from beam_whisper._store.reading import Scan
    from pipelines._commands.export.selection import Selection

_DESCRIPTION = """\
Needs no server, and replaces no file that it did not write or that was edited since.

examples:
  %(prog)s out/ --format srt --beside_source
  %(prog)s out/ --format nemo --to train.jsonl --min_logprob -0.5 --max_secs 20
  %(prog)s out/ --format lhotse --to corpus/ --reference_column txt --max_wer 0.2
  %(prog)s out/ --format audio --to silenced/"""
_USAGE = "%(prog)s OUT --format F (--to PATH | --beside_source)"
_TEXTS, _MANIFESTS = ("srt", "vtt", "txt"), ("nemo", "lhotse")
_REFUSALS_SHOWN = 20
_CUE_LIMITS = ("max_line_width", "max_line_count", "max_cue_secs")
_CHOICES = ("min_secs", "max_secs", "language", "reference_column", "max_wer")
# The formats that each flag is for.
_FORMATS_OF = {
    "beside_source": _TEXTS,
    "min_logprob": (*_TEXTS, *_MANIFESTS),
    "audio_column": (*_MANIFESTS, "audio"),
    **dict.fromkeys(_CUE_LIMITS, ("srt", "vtt")),
    **dict.fromkeys(_CHOICES, _MANIFESTS),
}
_MAX_WER = 0.1


@program.with_exit_status
def main(argv: Sequence[str] | None = None) -> int:
    arguments = _arguments(argv)
    program.set_up_logging(verbose=False)
    from beam_whisper._core import storage
    from beam_whisper._store import settings
    from beam_whisper._store.exports import Exported
    from beam_whisper._store.reading import Scan
    from pipelines._commands.export import audio, manifests, subtitles
    from pipelines._commands.export.destination import Destination

    scan, kind, column = Scan(arguments.output), arguments.format, arguments.audio_column
    output = settings.opened(scan.output.path)  # with its limits for subtitles
    target = arguments.to and storage.location(arguments.to)
    if target and f"{target}/".startswith((output.at("transcripts/"), output.at("tables/"))):
        raise UsageError("--to is among the output's own files. Choose another place.")
    selection = _selection(arguments, scan)
    chosen = map(selection.applied, scan.records())
    with contextlib.closing(Destination(output)) as destination:
        if kind in _MANIFESTS:
            path = manifests.path_for(arguments.to, kind)
            program.say(manifests.write(chosen, output, kind, path, column, destination))
        else:
            if kind == "audio":
                audio.write(chosen, output, target, column, destination)
            else:
                limits = {n: value for n in _CUE_LIMITS if (value := getattr(arguments, n))}
                how = Exported(kind, min_logprob=arguments.min_logprob, cue_limits=limits)
                subtitles.write(chosen, how, target, destination)
            written, same = counted(destination.written, "file"), destination.unchanged
            program.say(f"{written} written, {same:,} already up to date.")
    for cause, count in selection.left_out.most_common():
        program.say(f"{counted(count, 'segment')} left out, {cause}.")
    for remark, count in destination.notes.items():
        program.say(f"{counted(count, 'recording')} {remark}.")
    refused = list(dict.fromkeys(scan.problems + destination.refused))
    for problem in refused[:_REFUSALS_SHOWN]:
        program.say(f"Not exported: {problem}")
    if more := refused[_REFUSALS_SHOWN:]:
        program.say(f"Not exported: {len(more):,} more.")
    return program.SOME_FAILED if refused else program.DONE


def _selection(arguments: argparse.Namespace, scan: "Scan") -> "Selection":
    from beam_whisper._core import languages
    from pipelines._commands.evaluate import references
    from pipelines._commands.export.selection import Selection

    selection = Selection(
        arguments.min_logprob,
        arguments.min_secs,
        arguments.max_secs,
        languages.codes(arguments.language and languages.tags(",".join(arguments.language))),
        arguments.reference_column,
        _MAX_WER if arguments.max_wer is None else arguments.max_wer,
        for_training=arguments.format in _MANIFESTS,
    )
    selection.check_scores(scan.records())
    if arguments.reference_column:
        references.check_column(scan.records(), arguments.reference_column)
    return selection


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = parsing.Parser("beam-whisper export", _USAGE, _DESCRIPTION)
    add, seconds = parser.add_argument, parsing.positive_float
    add("output", metavar="OUT", help="the --output of a run")
    add("--format", required=True, type=str.lower, choices=(*_TEXTS, *_MANIFESTS, "audio"))
    place = parser.add_mutually_exclusive_group(required=True).add_argument
    place("--to", metavar="PATH", help="a folder, or a manifest's file")
    place("--beside_source", action="store_true", default=None, help="talk.mp4 gets talk.en.srt")
    add("--min_logprob", type=float, metavar="LOGPROB", help="keep segments at least this sure")
    add("--audio_column", metavar="NAME", help="as the run was given it, for Parquet inputs")
    add = parser.add_argument_group("nemo and lhotse").add_argument
    add("--min_secs", type=_secs, metavar="N", help="keep segments at least this long")
    add("--max_secs", type=seconds, metavar="N", help="keep segments at most this long")
    add("--language", action="extend", nargs="+", metavar="CODE", help="keep segments in these")
    add("--reference_column", metavar="NAME", help="keep segments that agree with this metadata")
    add("--max_wer", type=_error_rate, metavar="SHARE", help=f"most errors against it ({_MAX_WER})")
    add = parser.add_argument_group("srt and vtt (default: the output's)").add_argument
    add("--max_line_width", type=parsing.positive_int, metavar="N", help="characters in a line")
    add("--max_line_count", type=parsing.positive_int, metavar="N", help="lines in a subtitle")
    add("--max_cue_secs", type=seconds, metavar="N", help="seconds of a subtitle")
    arguments = parser.parse_all(argv)
    for name, formats in _FORMATS_OF.items():
        if getattr(arguments, name) is not None and arguments.format not in formats:
            raise UsageError(f"--{name} is for --format {' or '.join(formats)}.")
    if not (arguments.min_logprob or 0) <= 0:
        raise UsageError("--min_logprob is 0 or below, such as -0.5. Closer to 0 is surer.")
    if (arguments.min_secs or 0) > (arguments.max_secs or math.inf):
        raise UsageError("--min_secs is above --max_secs.")
    if arguments.max_wer is not None and not arguments.reference_column:
        raise UsageError("--max_wer needs --reference_column, the text to agree with.")
    return arguments


def _secs(text: str) -> float:
    return 0.0 if re.fullmatch(r"0+\.?0*", text) else parsing.positive_float(text)


def _error_rate(text: str) -> float:
    if re.fullmatch(r"\d+\.?\d*%", text):
        return float(text[:-1]) / 100
    return parsing.share(text)

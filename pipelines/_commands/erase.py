"""`beam-whisper erase`."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.ids import printable
from beam_whisper._sinks.bigquery import full_name
from beam_whisper._sources.rows import column_key
from beam_whisper._store import bigquery, erase, moves, settings
from beam_whisper._store.erase import Choice
from beam_whisper._store.output import Output
from beam_whisper._store.reading import Scan, existing
from pipelines._cli import parsing, program
from pipelines._cli.lock import turn_at
from pipelines._cli.program import counted, say

_DESCRIPTION = """\
Removes recordings from an output: their records, text files, rows in tables and in BigQuery,
failures, lines in the report, and exported files. Later runs leave them out, and any other
recording that meets --where. The source audio is not touched.

examples:
  %(prog)s out/ --id calls/a.mp3 calls/b.mp3
  %(prog)s gs://calls-text --where customer=4711 --yes"""


def main(argv: Sequence[str]) -> int:
    arguments = _parser().parse_all(argv)
    program.set_up_logging(False)
    table = arguments.bigquery_table and full_name(arguments.bigquery_table, None)
    path = existing(arguments.output).path
    with turn_at(path):
        output = replace(settings.opened(path), bigquery_table=table)
        moves.finish(output)
        choice = _choose(output, arguments)
        bigquery.check_known(output)
        if choice.chosen and not (arguments.yes or _is_agreed(choice, output)):
            say("Nothing was erased.")
            return program.STOPPED
        try:
            left = erase.erase(output, choice)
        except JobError as error:
            raise JobError(f"{error} Erase again.") from error
    _conclude(choice, output, left)
    return program.SOME_FAILED if left else program.DONE


def _parser() -> parsing.Parser:
    usage = "%(prog)s OUT (--id ID... | --where COLUMN=VALUE) [--yes]"
    parser = parsing.Parser("beam-whisper erase", usage, _DESCRIPTION)
    parser.add_argument("output", metavar="OUT", help="the output folder of a run")
    choose = parser.add_mutually_exclusive_group(required=True).add_argument
    choose("--id", action="extend", nargs="+", type=printable, help="as in the records")
    choose(
        "--where",
        action="append",
        type=_condition,
        metavar="COLUMN=VALUE",
        help="by metadata; repeat it for another value, or for a column that must match too",
    )
    parsing.add_switch(parser, "--yes", "do not ask")
    parser.add_argument("--bigquery_table", metavar="SPEC", help="one that OUT does not remember")
    return parser


def _condition(text: str) -> tuple[str, str]:
    column, _, value = (part.strip() for part in text.partition("="))
    if not (column and value):  # an unset shell variable must not match every empty cell
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE")
    return column_key(column), value


def _choose(output: Output, arguments: argparse.Namespace) -> Choice:
    scan = Scan(output.path)
    choice = erase.choose(scan, set(arguments.id or ()), arguments.where or ())
    for problem in scan.problems if arguments.where else ():
        say(f"Warning: its metadata cannot be read, so check it yourself: {problem}")
    for text, count in choice.other_case.items():
        say(
            f"Warning: {text} differs only in letter case, and is NOT erased "
            f"({counted(count, 'recording')}). To erase it too, give it as it is written."
        )
    if choice.unmatched and arguments.id:
        raise UsageError(
            f"{output.path} has no recording {', '.join(map(repr, choice.unmatched))}. Nothing was "
            "erased. An id is a record's name under transcripts/, without .json."
        )
    if choice.unmatched:
        asked = ", ".join(choice.unmatched)
        raise UsageError(f"No recording in {output.path} has {asked}. Nothing was erased.")
    return choice


def _is_agreed(choice: Choice, output: Output) -> bool:
    for each in choice.chosen:
        print(each.id if each.id.isprintable() else repr(each.id))
    sys.stdout.flush()
    places = " and BigQuery's ".join([output.path, *bigquery.names(output)])
    say(f"Erase {counted(len(choice.chosen), 'recording')} from {places}, for good? [y/N]")
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        say("There is nobody to answer. Give --yes.")
        return False


def _conclude(choice: Choice, output: Output, left: list[str]) -> None:
    stored = sum(each.is_stored for each in choice.chosen)
    done = f"Erased {counted(stored, 'recording')}" if choice.chosen else "Already erased"
    if waiting := len(choice.chosen) - stored:
        done += f", and {waiting:,} that an unfinished run had still to do"
    say(f"{done}. Only hashes are kept, in {output.at('erased/')}, so that later runs skip them.")
    if choice.conditions:
        say("The condition is kept as a hash: later runs leave out any recording that meets it.")
    for name, original in choice.copies:
        say(f"Warning: {name} is a copy of {original}, and stays. To erase it too, give its --id.")
    for path in left:
        say(f"NOT erased: {path} is an export that is edited or locked. Delete it yourself.")
    say("The source audio and your manifests were not touched. Delete those yourself.")

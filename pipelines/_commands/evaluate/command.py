"""`beam-whisper evaluate`: error rates of an output against reference texts."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from beam_whisper._core.errors import UsageError
from pipelines._cli import parsing, program
from pipelines._cli.program import counted

_DESCRIPTION = """\
Prints the word error rate (for scripts without spaces, the character error rate) and the worst
recordings. Both sides go through Whisper's normalisers, and errors are summed over the set.
With RTTM references, it scores the speakers.

examples:
  %(prog)s out/ --references references.tsv
  %(prog)s out/ --reference_column txt
  %(prog)s out/ --rttm references/"""
_UNITS = {"wer": "word", "cer": "character"}


@program.with_exit_status
def main(argv: Sequence[str] | None = None) -> int:
    usage = "%(prog)s OUT [--references FILE] [--reference_column NAME] [--rttm PATH]"
    parser = parsing.Parser("beam-whisper evaluate", usage, _DESCRIPTION)
    add = parser.add_argument
    add("output", metavar="OUT", help="the --output of a run")
    add("--references", metavar="FILE", help="a table of id or path, and text")
    add("--reference_column", metavar="NAME", help="of the records' metadata, or of that table")
    add("--rttm", action="extend", nargs="+", default=[], metavar="PATH", help="files or folders")
    add(
        "--collar",
        type=float,
        default=0.25,
        metavar="SECS",
        help="unscored at a turn's ends (0.25)",
    )
    add("--worst", type=parsing.positive_int, default=10, metavar="N", help="how many to list (10)")
    add("--json", action="store_true", help="print the figures as JSON")
    arguments = parser.parse_all(argv)
    program.set_up_logging(verbose=False)
    table, column, rttm = arguments.references, arguments.reference_column, arguments.rttm
    if table and table.lower().endswith(".rttm"):
        table, rttm = None, [table, *rttm]
    if not (table or column or rttm):
        raise UsageError(
            "Give --references or --reference_column to score the words, or --rttm for speakers."
        )
    if not 0 <= arguments.collar < math.inf:
        raise UsageError("--collar must be 0 seconds or more.")
    result = evaluate(arguments.output, table, column, arguments.worst) if table or column else {}
    lines = _lines(result) if result else []
    if rttm:
        from pipelines._commands.evaluate import speakers  # slow to import

        result["speakers"] = speakers.evaluate(
            arguments.output, rttm, arguments.collar, arguments.worst
        )
        lines += [""] * bool(lines) + list(speakers.lines(result["speakers"]))
    print(json.dumps(result, indent=2) if arguments.json else "\n".join(map(program.inert, lines)))
    return program.DONE


def evaluate(folder: str, table: str | None, column: str | None, worst: int = 10) -> dict[str, Any]:
    """The references are in `table`, or with none in the records' own metadata."""
    from beam_whisper._core.storage import location
    from beam_whisper._store.reading import Scan, existing
    from pipelines._commands.evaluate import references, scoring

    finder, missing = references.Finder(existing(folder)), list[str]()
    if table:
        pairs = references.from_table(location(table), column, finder, missing)
    else:
        pairs = references.from_metadata(Scan(folder), column or "")
    scored: dict[str, tuple[str, scoring.Errors]] = {}
    for record, reference in pairs:
        if record["id"] in scored:
            raise UsageError(f"{table} has two references for {record['id']}.")
        translated = record["settings"].get("task") == "translate"
        language = "en" if translated else reference.language or record["language"]
        measure = "cer" if scoring.by_characters(reference.text, language) else "wer"
        scored[record["id"]] = measure, scoring.compare(reference.text, record["text"], language)
    if not scored:
        raise UsageError(f"No id or path in {table} names a transcript in {folder}.")

    def figures(errors: scoring.Errors) -> dict[str, Any]:
        return {"percent": round(errors.percent, 2), **asdict(errors)}

    result: dict[str, Any] = {"recordings": len(scored)}
    for measure in _UNITS:
        if group := [errors for kind, errors in scored.values() if kind == measure]:
            result[measure] = figures(scoring.total(group)) | {"recordings": len(group)}
    ranked = sorted(scored.items(), key=lambda item: (-item[1][1].percent, item[0]))
    return result | {
        "references_without_transcript": missing,
        "transcripts_without_reference": len(finder) - len(scored),
        "worst": [
            {"id": name, "measure": measure, **figures(errors)}
            for name, (measure, errors) in ranked[:worst]
            if errors.count
        ],
    }


def _lines(result: dict[str, Any]) -> list[str]:
    lines = []
    for measure, unit in _UNITS.items():
        if row := result.get(measure):
            kinds = ("substitution", "deletion", "insertion")
            lines += [
                f"{measure.upper()} {row['percent']:.2f}% over {counted(row['length'], unit)} "
                f"in {counted(row['recordings'], 'recording')}",
                "  " + ", ".join(counted(row[f"{kind}s"], kind) for kind in kinds),
            ]
    if missing := result["references_without_transcript"]:
        count = counted(len(missing), "reference")
        lines.append(f"Not counted: {count} with no transcript, such as {missing[0]}")
    if spare := result["transcripts_without_reference"]:
        lines.append(f"Not counted: {counted(spare, 'transcript')} with no reference")
    if result["worst"]:
        lines += ["", "Worst recordings:", "     rate   sub   del   ins  id"]
    lines += [
        "  {percent:6.1f}% {substitutions:5} {deletions:5} {insertions:5}  {id}".format(**row)
        for row in result["worst"]
    ]
    return lines

"""`beam-whisper search`: the lines of an output's transcripts in which words are said."""

import sys
from collections.abc import Sequence

from beam_whisper._core.units import clock
from pipelines._cli import parsing, program

_DESCRIPTION = """\
Finds whole words, in this order, in any letter case, and across punctuation and the ends of
segments. A star ends a word's beginning. Prints the id, the time and the line of each match,
with tabs between them.

examples:
  %(prog)s out/ cancel my subscription
  %(prog)s out/ 'libr*' card"""


@program.with_exit_status
def main(argv: Sequence[str] | None = None) -> int:
    parser = parsing.Parser("beam-whisper search", "%(prog)s OUT WORDS", _DESCRIPTION)
    parser.add_argument("output", metavar="OUT", help="the --output of a run")
    parser.add_argument("words", metavar="WORDS", nargs="+", help="a word or a phrase")
    arguments = parser.parse_all(argv)
    program.set_up_logging(verbose=False)
    from beam_whisper._core.phrase import Phrase
    from beam_whisper._store.reading import Scan

    phrase = Phrase(" ".join(arguments.words))
    scan = Scan(arguments.output)
    found = sorted(
        (record["id"], start, line)
        for record in scan.quickly(phrase.may_be_in)
        for start, line in phrase.lines(record["segments"])
    )
    try:
        for name, start, line in found:
            sys.stdout.write(f"{program.inert(name)}\t{clock(start)}\t{program.inert(line)}\n")
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`
        sys.stdout = None
    for problem in scan.problems:
        program.say(f"Not searched: {problem}")
    if not found:
        program.say("No transcript has those words.")
    return program.SOME_FAILED if scan.problems else program.DONE

"""`beam-whisper COMMAND`."""

import importlib
from collections.abc import Sequence
from typing import NoReturn

from beam_whisper._errors import UsageError
from pipelines import _parser, _program

_MODULES = {"transcribe": "transcribe", "evaluate": "_evaluate", "tune": "_tune"}
_DESCRIPTION = """\
commands:
  transcribe  transcribe a folder, a bucket or a manifest
  evaluate    measure error rates against reference texts
  tune        compare server flags on your own audio

`beam-whisper COMMAND --help` shows a command's flags."""


def main() -> NoReturn:
    _program.run(_dispatch)


@_program.with_exit_status
def _dispatch(argv: Sequence[str]) -> int:
    command = argv[0] if argv else ""
    if command in _MODULES:
        return importlib.import_module(f"pipelines.{_MODULES[command]}").main(argv[1:])
    parser = _parser.Parser("beam-whisper", "%(prog)s COMMAND [flags]", _DESCRIPTION)
    parser.parse_known_args(argv)
    if command and not command.startswith("-"):
        raise UsageError(f"There is no command {command!r}.{_parser.suggestion(command, _MODULES)}")
    raise UsageError(f"Give a command first.\n\n{_DESCRIPTION}")

"""`beam-whisper serve`: keeps a server up, so that later runs need not start one."""

from collections.abc import Sequence

from pipelines._cli import parsing, program
from pipelines._cli.program import say

_DESCRIPTION = """\
Keeps a server up until Ctrl-C. Your runs and Python calls with the same model find it and use it,
with no flag. Other users cannot.

example:
  %(prog)s --model small"""


@program.with_exit_status
def main(argv: Sequence[str] | None = None) -> int:
    parser = parsing.Parser("beam-whisper serve", "%(prog)s [flags]", _DESCRIPTION)
    add = parser.add_argument
    add("--model", metavar="NAME", help="as for transcribe")
    add("--vllm_server_kwargs", type=parsing.json_object, metavar="JSON", help="as for transcribe")
    add("--verbose", action="store_true", help="show vLLM's log")
    arguments = parser.parse_all(argv)
    program.set_up_logging(arguments.verbose)
    from beam_whisper._core.settings import Settings
    from beam_whisper._server import flags, hardware, standing
    from beam_whisper._server.config import ServerConfig

    server_flags = flags.normalise(arguments.vllm_server_kwargs)
    config = ServerConfig(arguments.model or hardware.default_model(), server_flags)
    config.check(Settings())
    model = config.model
    say(f"Starting a server for {model}.")
    try:
        standing.serve(
            model,
            server_flags,
            on_ready=lambda: say(f"Ready. Your runs with {model} now use it. Ctrl-C stops it."),
        )
    except KeyboardInterrupt:
        say("Stopped.")
    return program.DONE

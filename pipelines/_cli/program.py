"""What the commands share: messages, exit statuses, and how the process ends."""

import atexit
import contextlib
import functools
import gc
import io
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn, ParamSpec

import psutil

from beam_whisper._core import telemetry
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.ids import printable
from beam_whisper._server.hardware import cpu_flags

DONE, STOPPED, WRONG_USAGE, SOME_FAILED, INTERRUPTED = 0, 1, 2, 3, 130

_LOG = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")


def inert(line: str) -> str:
    """A file's name must not be able to move the cursor or recolour the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", printable(line))


def say(message: str) -> None:
    shown = "\n".join(map(inert, message.split("\n")))
    with contextlib.suppress(OSError):  # a closed pipe or a full disk is no reason to stop
        print(shown, file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def set_up_logging(verbose: bool) -> None:
    handler = _Say()
    if verbose:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    else:
        handler.setFormatter(logging.Formatter("Warning: %(message)s"))
        handler.addFilter(lambda record: record.name.startswith(("beam_whisper", "pipelines")))
        warnings.simplefilter("ignore")
        quiet = {
            "GRPC_VERBOSITY": "NONE",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_HUB_VERBOSITY": "error",
            "TRANSFORMERS_VERBOSITY": "error",
        }
        os.environ.update(quiet | dict(os.environ))
    root = logging.getLogger()
    root.handlers = [other for other in root.handlers if not isinstance(other, _Say)] + [handler]
    root.setLevel(logging.INFO if verbose else logging.WARNING)


def with_exit_status(command: Callable[_Arguments, int]) -> Callable[_Arguments, int]:
    @functools.wraps(command)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> int:
        try:
            return command(*args, **kwargs)
        except KeyboardInterrupt:
            say("Interrupted. What was finished is kept; the same command goes on from there.")
            return INTERRUPTED
        except (UsageError, JobError) as error:
            say(f"Error: {_without_step(str(error))}")
            return WRONG_USAGE if isinstance(error, UsageError) else STOPPED
        except Exception as error:
            _LOG.info("The run could not finish.", exc_info=True)
            say(f"Error: {cause_of(error)}\nThe run could not finish. --verbose shows more.")
            return STOPPED

    return guarded


def run(main: Callable[[Sequence[str]], int]) -> NoReturn:
    """Runs `main` as this process's whole job."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # In virtual machines NumPy's BLAS may not recognise the CPU, and then runs at half its speed.
    if "avx512_bf16" in cpu_flags():
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    os.environ.update(telemetry.OPT_OUTS | dict(os.environ))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # for a path that is not UTF-8
    gc.set_threshold(50_000)  # Beam makes many objects, and few cycles
    status = main(sys.argv[1:])
    if status not in (STOPPED, INTERRUPTED):
        gc.freeze()  # or Python would spend a second on collecting before it ends
        sys.exit(status)
    # A local pipeline cannot be cancelled, and Python would wait for its threads and workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = psutil.Process().children(recursive=True)
    atexit._run_exitfuncs()
    for child in children:
        with contextlib.suppress(psutil.Error):
            child.kill()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def cause_of(error: Exception) -> str:
    """A runner's message can be a worker's whole traceback, whose last line is the cause."""
    text = _without_step(str(error)).strip()
    if "Traceback (most recent call last)" in text:
        return text.splitlines()[-1]
    return text if isinstance(error, OSError) else f"{type(error).__name__}: {text}"


def _without_step(message: str) -> str:
    return re.sub(r" \[while running '.*'\]", "", message)

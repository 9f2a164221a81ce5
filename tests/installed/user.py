"""A user at a shell: each command is a process of the installed program, with nothing patched."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from tests.helpers import TINY, Result

BIN = Path(sys.executable).parent
AUDIO = Path(__file__).with_name("audio")
# bank.opus: Piper's voices LJ Speech and John, whose turns are in bank.rttm.
BANK = (
    "Good morning, thank you for calling the bank. How can I help you today? "
    "Hello, my name is David Johnson, and I have lost my card on the train. "
    "I am sorry to hear that. Please read me the number from your last letter. "
    "Of course. The number is 73953867. "
    "Thank you. We will send you a new card before the end of the week."
)
# A later flag wins, so this also replaces a model that the command names.
WARM = f"--model {TINY}"

# It heeds Ctrl-C, which a background job would pass on as ignored, and ends when the tests do.
_AS_FROM_A_TERMINAL = ("env", "--default-signal=INT", "setpriv", "--pdeathsig=TERM")


class User:
    """Runs find a server through `temp`."""

    def __init__(self, home, temp, variables=None):
        self.home = home
        path = os.pathsep.join([str(BIN), os.environ["PATH"]])
        usual = os.environ | {"PATH": path, "HOME": str(home), "HF_HOME": HF_HOME}
        self.variables = (variables or usual) | {"TMPDIR": str(temp)}
        self.wrapper = []

    def run(self, command, more="", *, status=0, output="out"):
        """`command` is as the manual has it, and `more` is what a test has to add."""
        with self.started(command, more) as process:
            out, err = process.communicate(timeout=900)
        assert process.returncode == status, err
        assert "Traceback" not in err
        return Result(status, out, err, self.home / output)

    @contextlib.contextmanager
    def serve(self, command):
        """Until the block ends, when it gets Ctrl-C."""
        log = self.home / "serve.log"
        with self.started(f"{command} 2>{shlex.quote(str(log))}") as process:
            while not (log.exists() and "Ready." in log.read_text()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                    raise AssertionError(log.read_text()[-5000:])
            yield process
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0 and log.read_text().endswith("Stopped.\n")

    @contextlib.contextmanager
    def started(self, command, more=""):
        shell = [*_AS_FROM_A_TERMINAL, *self.wrapper, "sh", "-c"]
        line = f"cd {shlex.quote(str(self.home))} && exec {command} {more}"
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*shell, line], env=self.variables, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def offline(self):
        """Whatever is not for loopback goes to a proxy that refuses it."""
        before = self.variables
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
            ways = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
            ways |= {name.upper(): value for name, value in ways.items()}
            self.variables = before | ways | {"NO_GCE_CHECK": "true"}
            yield
        self.variables = before

    def read(self, name):
        return (self.home / name).read_text()

    def json(self, name):
        return json.loads(self.read(name))

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def files_with(self, text, folder="out"):
        files = (path for path in (self.home / folder).rglob("*") if path.is_file())
        return [path for path in files if text.encode() in path.read_bytes()]

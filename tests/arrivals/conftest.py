import contextlib
import signal
import time

import pytest

from tests.helpers import Result, started, wait_for


class Stream:
    """The real command, running."""

    def __init__(self, process, folder):
        self.process = process
        self.output = Result(None, "", "", folder)

    def record(self, name, seconds=None):
        """Waits for it, and for it to be of so many seconds."""

        def saved():
            with contextlib.suppress(FileNotFoundError):
                record = self.output.record(name)
                return (not seconds or abs(record["duration"] - seconds) < 0.05) and record
            assert self.process.poll() is None, self.process.stderr.read()

        return wait_for(saved)

    def names(self):
        folder = self.output.folder / "transcripts"
        return sorted(str(path.relative_to(folder))[:-5] for path in folder.rglob("*.json"))

    def interrupt(self):
        time.sleep(0.2)
        self.process.send_signal(signal.SIGINT)
        log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 130 and "Traceback" not in log, log
        return self.output._replace(err=log)


@pytest.fixture
def stream(stand_in, tmp_path):
    @contextlib.contextmanager
    def stream(*words):
        output = tmp_path / "out"
        with started("--output", output, "--server_url", stand_in.url, *words) as process:
            yield Stream(process, output)

    return stream

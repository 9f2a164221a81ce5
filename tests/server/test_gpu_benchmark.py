import re
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, SAMPLES, TINY, WELCOME

pytestmark = [pytest.mark.vllm, pytest.mark.slow]


def test_the_gpu_benchmark_gives_a_row_for_each_run(tmp_path):
    for name in ("welcome.flac", "lighthouse.ogg"):
        shutil.copy(SAMPLES / name, tmp_path)
    (tmp_path / "welcome.txt").write_text(WELCOME)
    flags = ["--audio", tmp_path, "--model", TINY, "--hours", "0.01", "--servers", "default"]
    command = [sys.executable, "-m", "benchmarks.gpu", *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^\| ([a-z ]+?) +\|.*\d×", done.stdout, re.MULTILINE)
    assert rows == ["stock route", "default", "words", "speakers", "clips"]

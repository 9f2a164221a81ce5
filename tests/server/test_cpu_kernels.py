import subprocess
import sys

import pytest

from beam_whisper._server import hardware
from tests.helpers import ROOT


@pytest.mark.skipif(
    "avx2" not in hardware.cpu_flags() or hardware.detect().gpus > 0, reason="for x86 CPUs"
)
def test_integer_kernels_agree_with_floats_and_never_overflow():
    result = subprocess.run(
        [sys.executable, "-m", "tests.server.cpu_kernels"], capture_output=True, text=True, cwd=ROOT
    )
    assert result.returncode == 0, result.stderr

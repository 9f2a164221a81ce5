import platform
import subprocess
import sys

import pytest

from beam_whisper._server import hardware

# In a process of its own, as in the server: importing vLLM changes global state.
CHECK = """
import beam_whisper._server.inside.site.sitecustomize
from unittest import mock
import torch
from beam_whisper._server.inside import cpu_worker

torch.manual_seed(0)
for rows, width, columns in ((1500, 384, 1536), (1500, 1536, 384), (3, 512, 512)):
    weight = torch.randn(width, columns)
    layer = mock.Mock(cpu_worker.LinearBase)
    layer.quant_method = mock.Mock(cpu_worker.UnquantizedLinearMethod)
    layer.weight, layer.params_dtype, layer.input_size_per_partition = weight, torch.float32, width
    layer.cpu_linear = lambda inputs, weight, bias: inputs @ weight
    cpu_worker._use_int8(layer)
    # The largest inputs make the largest sums. Unit rows give the quantised weights back.
    inputs = torch.randn(rows, width).sign()
    inputs[0] = 1
    rounded = layer.cpu_linear(torch.eye(width), None, None)
    assert (layer.cpu_linear(inputs, None, None) - inputs @ rounded).abs().max() < 0.01
    assert (rounded - weight).std() < 0.012, (rounded - weight).std()
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or hardware.detect().gpus > 0, reason="int8 is for x86 CPUs"
)
def test_int8_weights_are_fine_grained_and_their_sums_never_overflow():
    result = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

import subprocess
import sys

# In a process of its own: it forks, and its helpers end only when it does.
PROGRAM = """
import os, torch
from beam_whisper._server.inside.cpu.encoder_cache import EncoderCache
from beam_whisper._server.inside.cpu.encoder_pool import EncoderPool

def encode(values):
    if values[0] < 0:
        raise ValueError("negative")
    return torch.tensor([values.sum(), os.getpid()])

pool = EncoderPool(2, encode, torch.empty(3), torch.empty(2))
coming = [pool.submit(torch.full([3], float(number))) for number in range(-1, 40)]
assert "negative" in str(coming[0].exception())
sums, processes = torch.stack([each.result() for each in coming[1:]]).T.tolist()
assert sums == list(range(0, 120, 3))
assert len(set(processes) - {os.getpid()}) == 2

cache = EncoderCache(2, pool.submit)
first, second, again, _ = (cache.states(torch.full([3], n)) for n in (1.0, 2.0, 1.0, 3.0))
assert again is first is cache.states(torch.ones(3))
assert cache.states(torch.full([3], 2.0)) is not second
"""


def test_each_window_gets_its_own_states_and_the_helpers_end_with_the_engine():
    # A helper that lived on would hold the pipes open, and this would time out.
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()

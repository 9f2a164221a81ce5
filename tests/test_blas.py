import numpy as np  # noqa: F401  (loads the library)
import threadpoolctl

from beam_whisper._core import blas


def threads():
    found = threadpoolctl.threadpool_info()
    return [each["num_threads"] for each in found if "numpy" in each["filepath"]]


def test_the_programs_own_limit_is_back_when_the_last_user_has_left():
    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = blas.one_thread(), blas.one_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == [1]
        assert threads() == [2]

"""The server's environment: defaults for the hardware, under the user's own variables."""

import importlib.metadata
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beam_whisper._core import families, telemetry
from beam_whisper._server.flags import SECRET_FLAGS
from beam_whisper._server.hardware import Hardware
from beam_whisper._server.protocol import THREADS_VARIABLE

_MIB = 2**20


def environment(hardware: Hardware, flags: Mapping[str, Any], scratch: str) -> dict[str, str]:
    cores_for_each_api_process = hardware.cores // max(int(flags.get("api-server-count", 1)), 1)
    defaults = telemetry.OPT_OUTS | {
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_MAX_AUDIO_PREPROCESS_WORKERS": str(max(2, cores_for_each_api_process // 2)),
        "VLLM_RPC_BASE_PATH": scratch,
        "VLLM_PLUGINS": _installed_plugins(),
        "VLLM_USE_FLASHINFER_SAMPLER": "0",  # it would need CUDA's compiler
        "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "86400",  # or it may close a connection as a client uses it
        "PYTHONUNBUFFERED": "1",
        "OPENBLAS_NUM_THREADS": "1",  # many spectrograms at once, on a thread each
    }
    if not hardware.gpus:
        defaults |= _cpu_environment(hardware)
        if not families.is_whisper(str(flags["model"])):
            defaults["BEAM_WHISPER_OTHER_MODEL"] = "1"  # for inside/site/sitecustomize.py
        if flags.get("enforce-eager", False) is not False:
            # vLLM would still compile its sampler, which takes 17 s and a C++ compiler.
            defaults["TORCHDYNAMO_DISABLE"] = "1"
    secrets = {SECRET_FLAGS[name]: str(flags[name]) for name in SECRET_FLAGS if name in flags}
    variables = defaults | dict(os.environ) | secrets | {"TMPDIR": scratch}
    variables["VLLM_PLUGINS"] += ",beam_whisper"
    paths = [variables.get("PYTHONPATH"), str(Path(__file__).parents[2])]
    if not hardware.gpus:
        paths.insert(0, str(Path(__file__).parent / "inside" / "site"))
    return variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _cpu_environment(hardware: Hardware) -> dict[str, str]:
    variables = {
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # one process less to start and to hold in memory
        "MALLOC_TRIM_THRESHOLD_": str(128 * _MIB),  # activations are reused, not faulted in again
        "MALLOC_MMAP_THRESHOLD_": str(48 * _MIB),
        "OMP_NUM_THREADS": "1",
        THREADS_VARIABLE: os.environ.get("OMP_NUM_THREADS", str(hardware.cores)),
    }
    intel_openmp = Path(sys.prefix, "lib", "libiomp5.so")
    if intel_openmp.exists():
        # Threads that spin for long would starve the decoders beside them.
        variables |= {"LD_PRELOAD": str(intel_openmp), "KMP_BLOCKTIME": "1"}
        variables["KMP_AFFINITY"] = "none"  # or a forked process is held to the first core
    return variables


def _installed_plugins() -> str:
    """Naming our plugin turns off those that vLLM loads unasked, so they are named too."""
    points = importlib.metadata.entry_points()
    groups = {group for group in points.groups if group.startswith("vllm.")}
    unasked = groups - {"vllm.endpoint_plugins"}
    return ",".join(point.name for group in unasked for point in points.select(group=group))

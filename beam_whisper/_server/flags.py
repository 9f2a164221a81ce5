"""The server's command line: defaults for the hardware, under the user's."""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from beam_whisper._core import families, models
from beam_whisper._server.hardware import Hardware
from beam_whisper._server.protocol import EXTENSION, SCHEDULER

_GIB = 2**30
_ENCODER_TOKENS = 1500
_CPU_WINDOWS = 16
_GPU_WINDOWS = 256
_IN_FLIGHT_ELSEWHERE = 72  # for a server whose size is not known
_VLLM, _VLLM_ON_CPU = "vllm.entrypoints.cli.main", "beam_whisper._server.inside.vllm_api_server"
_SPLITTING_FLAGS = {"tensor-parallel-size", "pipeline-parallel-size"}
_PARALLEL_FLAGS = {"data-parallel-size", *_SPLITTING_FLAGS}
# These go in the environment, where no process list shows them.
SECRET_FLAGS = {"api-key": "VLLM_API_KEY", "hf-token": "HF_TOKEN"}
_SHORT_NAMES = {"tp": "tensor-parallel-size", "dp": "data-parallel-size"}


def windows_in_flight(hardware: Hardware, user_flags: Mapping[str, Any], is_ours: bool) -> int:
    """How many windows a machine needs under way for the server never to wait."""
    if not (is_ours or hardware.gpus):
        return _IN_FLIGHT_ELSEWHERE
    usual = _GPU_WINDOWS if hardware.gpus else _cpu_windows(hardware)
    each = int(user_flags.get("max-num-seqs") or usual)
    # Beyond those being worked on, some wait in the queue, for their language, or for alignment.
    if hardware.gpus:
        return max(each * 3 // 2, 2 * _CPU_WINDOWS) * hardware.gpus
    return max(each, _CPU_WINDOWS) * 9 // 4  # those in the queue are encoded meanwhile


def normalise(kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Spells flags one way, so that the user's `max_num_seqs` replaces our `max-num-seqs`."""
    spelled = {}
    for key, value in (kwargs or {}).items():
        name, dot, field = key.lstrip("-").partition(".")
        name = _SHORT_NAMES.get(name, name.replace("_", "-"))
        if name.startswith("no-") and value in (None, True):
            name, value = name.removeprefix("no-"), False
        spelled[name + dot + field] = value
    return spelled


def server_flags(
    model: str, user_flags: Mapping[str, Any], hardware: Hardware, port: int
) -> dict[str, Any]:
    # A model that is on disk starts sooner, and offline, when it is named by its folder.
    folder = None if "revision" in user_flags else models.folder_on_disk(model)
    flags: dict[str, Any] = {
        "model": str(folder or model),
        "served-model-name": model,
        "host": "127.0.0.1",
        "port": port,
        "disable-uvicorn-access-log": True,
        "ignore-patterns": ["*fp32*", "original/**/*"],  # or large-v3's weights are loaded twice
        "worker-extension-cls": EXTENSION,
        "scheduler-cls": SCHEDULER,
    }
    tuned = _gpu_flags(user_flags, hardware) if hardware.gpus else _cpu_flags(model, hardware)
    if not families.is_whisper(model):
        tuned |= _family_flags(families.of(model) or families.UNKNOWN)
    if "gpu-memory-utilization" in user_flags:
        tuned.pop("kv-cache-memory-bytes", None)
    if any(name.startswith("compilation-config") for name in user_flags):
        tuned.pop("enforce-eager", None)
    return flags | tuned | dict(user_flags)


def command(flags: Mapping[str, Any], hardware: Hardware) -> list[str]:
    program = _VLLM if hardware.gpus else _VLLM_ON_CPU
    words = [sys.executable, "-P", "-m", program, "serve", str(flags["model"])]
    for name, value in flags.items():
        if name == "model" or name in SECRET_FLAGS:
            continue
        if value is None or value is True:
            words.append(f"--{name}")
        elif value is False:
            if name not in ("disable-uvicorn-access-log", "disable-log-stats"):  # have no --no-
                words.append(f"--no-{name}")
        elif isinstance(value, list):
            words += [f"--{name}", *map(str, value)]
        else:
            words += [f"--{name}", json.dumps(value) if isinstance(value, dict) else str(value)]
    return words


def _family_flags(family: families.Family) -> dict[str, Any]:
    return {
        "max-model-len": family.context_tokens or "auto",  # as much as the cache holds
        "max-num-batched-tokens": 8192,  # 16 windows or more: these have 375 to 500 tokens each
        "limit-mm-per-prompt": {"audio": 1, "image": 0, "video": 0},
        "mm-processor-cache-gb": 0,  # it would fill 4 GB with windows that never come again
    }


def _gpu_flags(user_flags: Mapping[str, Any], hardware: Hardware) -> dict[str, Any]:
    flags: dict[str, Any] = {
        "max-num-seqs": _GPU_WINDOWS,
        "max-num-batched-tokens": 16 * _ENCODER_TOKENS,
        "gpu-memory-utilization": 0.85,  # the rest is for the aligner and the speaker models
        "api-server-count": hardware.gpus,  # one process could not prepare the audio for several
    }
    if str(user_flags.get("kv-cache-dtype")).startswith("fp8") and "CUDA_HOME" not in os.environ:
        flags["attention-backend"] = "TRITON_ATTN"  # vLLM's choice would need CUDA's compiler
    # Speech models fit one GPU, so copies scale better than shards.
    if hardware.gpus > 1 and not _PARALLEL_FLAGS & user_flags.keys():
        flags["data-parallel-size"] = hardware.gpus
    # Else each copy gets a second process, and 400 MiB of /dev/shm for talking to it. A container
    # has 64 MB. A model that is split over GPUs cannot do without.
    is_split = any(str(user_flags.get(name, 1)) != "1" for name in _SPLITTING_FLAGS)
    if hardware.gpus > 1 and not is_split:
        flags["distributed-executor-backend"] = "uni"
    return flags


def _cpu_windows(hardware: Hardware) -> int:
    """More cost memory, and pay only where the decoder's steps hold many cores up."""
    return _CPU_WINDOWS if hardware.cores <= 4 else 2 * _CPU_WINDOWS


def _cpu_flags(model: str, hardware: Hardware) -> dict[str, Any]:
    config = models.config_on_disk(model)
    # Keys and values of each decoder layer: for the audio in 8 bits, and for a usual text in 16.
    # A model of unknown size gets whisper-medium's, which holds a window of any other.
    each = 2 * config.get("decoder_layers", 24) * config.get("d_model", 1024) * (1536 + 2 * 256)
    wanted = each * _cpu_windows(hardware)
    return {
        # Emulated bfloat16 is over 20 times slower than float32.
        "dtype": "bfloat16" if hardware.bfloat16 else "float32",
        "enforce-eager": True,
        "max-num-seqs": _cpu_windows(hardware),
        "max-num-batched-tokens": 3 * _ENCODER_TOKENS,
        "kv-cache-memory-bytes": min(wanted, max(hardware.free_memory // 4, _GIB)),
        "worker-cls": "beam_whisper._server.inside.cpu.worker.Worker",
    }

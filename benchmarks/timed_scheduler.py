"""Our scheduler with a stopwatch. No GPU takes this work off the engine's thread."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_TOTAL = "scheduler_seconds"


def flags(file: Path) -> dict[str, Any]:
    """For a server that keeps its scheduler's CPU time in this file."""
    np.zeros(1).tofile(file)
    return {"scheduler-cls": f"{__name__}.create", "additional-config": {_TOTAL: str(file)}}


def seconds(file: Path) -> float:
    return float(np.fromfile(file)[0])


def create(*, vllm_config: Any, **others: Any) -> Any:
    from beam_whisper._server.inside import scheduler  # which imports vLLM

    total = np.memmap(vllm_config.additional_config[_TOTAL], np.float64).data

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            began = time.thread_time()
            result = method(*arguments, **named)
            total[0] += time.thread_time() - began  # type: ignore[call-overload]
            return result

        return call

    made = scheduler.create(vllm_config=vllm_config, **others)
    made.schedule, made.update_from_output = timed(made.schedule), timed(made.update_from_output)
    return made

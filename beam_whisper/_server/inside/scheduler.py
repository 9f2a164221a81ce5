"""vLLM's scheduler, with less work for each token and fewer steps that admit windows."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import LogprobsLists
from vllm.v1.request import RequestStatus

from beam_whisper._server.protocol import REQUEST_PREFIX

_MAX_STEPS_BETWEEN_GROUPS = 16
_STATS_SECONDS = 1.0  # as often as a client looks
_Output = tuple[Any, LogprobsLists | None]
# Each is given a window's samples as it joins the queue. A worker in this process may add one.
ON_ARRIVAL: list[Callable[[Any], object]] = []


def create(*, vllm_config: Any, **others: Any) -> Any:
    """vLLM takes this for its scheduler's class."""
    base = AsyncScheduler if vllm_config.scheduler_config.async_scheduling else Scheduler
    in_groups = vllm_config.additional_config.get("admit_in_groups")
    parts = (_Arrivals, _FewerAllocations, _WholeOutputs, *([_GroupAdmission] if in_groups else []))
    return type("WindowScheduler", (*parts, base), {})(vllm_config=vllm_config, **others)


class _Arrivals(Scheduler):
    def add_request(self, request: Any) -> None:
        if request.request_id.startswith(REQUEST_PREFIX):
            for tell in ON_ARRIVAL:
                tell(request.mm_features[0].data["samples"].data)
        super().add_request(request)


class _FewerAllocations(Scheduler):
    """vLLM works out for each token how many blocks of the cache it needs. Nearly all need none."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        manager = self.kv_cache_manager
        # These give the manager more to do than to add a block when the last is full.
        if manager.enable_caching or self.num_lookahead_tokens or not self.is_encoder_decoder:
            return
        size = math.gcd(*(each.block_size for each in manager.coordinator.single_type_managers))
        allocate, none = manager.allocate_slots, manager.empty_kv_cache_blocks

        def allocate_slots(request: Any, count: int, **others: Any) -> Any:
            is_running = request.status is RequestStatus.RUNNING
            has_room = is_running and count == 1 and request.num_computed_tokens % size
            return none if has_room else allocate(request, count, **others)

        manager.allocate_slots = allocate_slots


class _GroupAdmission(Scheduler):
    """A step that admits a window runs without CUDA graphs, and the encoder is best on a batch."""

    _steps_since_group = 0

    def schedule(self, throttle_prefills: bool = False) -> Any:
        running, waiting = self.get_request_counts()
        ready = min(waiting, self.max_num_running_reqs - running)
        group = self.max_num_encoder_input_tokens // 1500
        self._steps_since_group += 1
        hold = ready < group and self._steps_since_group < _MAX_STEPS_BETWEEN_GROUPS
        self.prefill_capacity_bound = False  # with which vLLM stops holding while requests wait
        output = super().schedule(throttle_prefills or hold)
        if output.scheduled_new_reqs:
            self._steps_since_group = 0
        return output


class _WholeOutputs(Scheduler):
    """Sends the API process each of our windows' tokens once, at its end, and not one by one."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._held: dict[str, list[_Output]] = {}
        self._stats_due = 0.0

    def make_stats(self, *args: Any, **kwargs: Any) -> Any:
        """vLLM would wake the API process at each step, to update its gauges."""
        if time.monotonic() < self._stats_due and self.has_unfinished_requests():
            return None
        self._stats_due = time.monotonic() + _STATS_SECONDS
        return super().make_stats(*args, **kwargs)

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        by_client = super().update_from_output(scheduler_output, model_runner_output)
        for sent in by_client.values():
            wholes = map(self._whole, sent.outputs, _logprobs_in(sent))
            _refill(sent, list(filter(None, wholes)))
        for cancelled in self._held.keys() - self.requests.keys():
            del self._held[cancelled]
        return {
            client: sent
            for client, sent in by_client.items()
            if sent.outputs or sent.scheduler_stats or sent.finished_requests
        }

    def _whole(self, part: Any, logprobs: LogprobsLists | None) -> _Output | None:
        if not part.request_id.startswith(REQUEST_PREFIX):
            return part, logprobs
        self._held.setdefault(part.request_id, []).append((part, logprobs))
        if part.finish_reason is None:
            return None
        parts, rows = zip(*self._held.pop(part.request_id), strict=True)
        part.new_token_ids = [token for each in parts for token in each.new_token_ids]
        part.events = [event for each in parts for event in each.events or ()] or None
        part.prefill_stats = parts[0].prefill_stats
        return part, _joined(rows, width=1)


def _logprobs_in(sent: Any) -> list[LogprobsLists | None]:
    """vLLM 0.32 has them in each output. 0.36 packs those of all a message's outputs together."""
    if not hasattr(sent, "packed_logprobs"):
        return [part.new_logprobs for part in sent.outputs]
    packed = sent.packed_logprobs
    return [packed and packed.slice_request(place) for place in range(len(sent.outputs))]


def _refill(sent: Any, outputs: list[_Output]) -> None:
    sent.outputs = [part for part, _ in outputs]
    if not hasattr(sent, "packed_logprobs"):
        for part, logprobs in outputs:
            part.new_logprobs = logprobs
        return
    rows = [logprobs for _, logprobs in outputs]
    packed = _joined(rows, sent.packed_logprobs.logprobs.shape[1] if sent.packed_logprobs else 1)
    starts = np.cumsum([0, *(len(each.logprobs) if each else 0 for each in rows)])[:-1]
    sent.packed_logprobs = packed and packed._replace(cu_num_generated_tokens=starts.tolist())


def _joined(parts: Iterable[LogprobsLists | None], width: int) -> LogprobsLists | None:
    """A step's arrays are as wide as its neediest request. Ours need only the first column."""
    present = list(filter(None, parts))
    if not present:
        return None

    def fitted(array: np.ndarray) -> np.ndarray:
        return array[:, :width] if array.shape[1] >= width else array[:, [0] * width]

    return LogprobsLists(
        np.concatenate([fitted(each.logprob_token_ids) for each in present]),
        np.concatenate([fitted(each.logprobs) for each in present]),
        np.concatenate([each.sampled_token_ranks for each in present]),
    )

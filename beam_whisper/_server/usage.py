"""How busy a server is, sampled from its /metrics."""

from typing import Any

from prometheus_client.parser import text_string_to_metric_families

_RUNNING, _WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
_CACHE = "vllm:kv_cache_usage_perc"


class Usage:
    def __init__(self) -> None:
        self._samples = 0
        self._idle = 0
        self._sums = {"queue": 0.0, "kv_cache": 0.0}
        self._peaks = dict(self._sums)

    def add(self, metrics: str) -> None:
        wanted = (_RUNNING, _WAITING, _CACHE)
        lines = "\n".join(line for line in metrics.splitlines() if line.startswith(wanted))
        gauges: dict[str, list[float]] = {name: [] for name in wanted}
        for family in text_string_to_metric_families(lines):
            if family.name in gauges:
                gauges[family.name] += [sample.value for sample in family.samples]
        if not gauges[_RUNNING]:
            return
        now = {"queue": sum(gauges[_WAITING]), "kv_cache": max(gauges[_CACHE], default=0.0)}
        self._samples += 1
        self._idle += sum(gauges[_RUNNING]) + now["queue"] == 0
        for name, value in now.items():
            self._sums[name] += value
            self._peaks[name] = max(self._peaks[name], value)

    def summary(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"samples": self._samples}
        if self._samples:
            figures["idle_share"] = round(self._idle / self._samples, 3)
            for name, total in self._sums.items():
                figures[f"{name}_mean"] = round(total / self._samples, 3)
                figures[f"{name}_peak"] = round(self._peaks[name], 3)
        return figures

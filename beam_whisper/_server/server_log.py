"""Reads vLLM's log for how far its start has come, and for why it failed."""

import collections
import re

_PREFIX = re.compile(r"\x1b\[[\d;]*m|\(\w+ pid=\d+\) |ERROR [\d-]+ [\d:]+ \[\S+\] ")
_NO_ERROR = re.compile(r"(?:DEBUG|INFO|WARNING)\b")
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)\b(?::|$)|.*: error: ")
_TRACEBACK = re.compile(r"$|  (?:File|  )|Traceback|During handling|The above exception")
_SHUTDOWN = re.compile(r"See root cause above|Process \w+:|leaked|destroy_process_group")
# vLLM has survived the errors before these lines, such as optional modules that do not import.
_SURVIVED = re.compile(r"non-default args|Failed to \w+ (?:endpoint )?plugin beam_whisper")
_SHOWN_LINES = 10
_PHASES = {
    "weights": re.compile(r"Loading weights took ([\d.]+)"),
    "torch_compile": re.compile(r"torch\.compile (?:takes|took) ([\d.]+)"),
    "graph_capture": re.compile(r"Graph capturing finished in ([\d.]+)"),
}
_STAGES = {
    "Starting to load model": "loading the weights",
    "Dynamo bytecode": "compiling the model",
    "Capturing CUDA graphs": "capturing CUDA graphs",
    "init engine": "opening its port",
}
BAD_FLAG = "Correct the flag in vllm_server_kwargs."
_ADVICE = {
    r"unrecognized arguments|error: argument": BAD_FLAG,
    r"space in /dev/shm|/dev/shm/nccl": (
        "/dev/shm is too small for a model that is split over GPUs. Leave tensor-parallel-size "
        "out of vllm_server_kwargs, or give the container more (docker run --shm-size)."
    ),
    r"KV cache is needed|No available memory for the cache|Cannot auto-fit": (
        "The cache is too small for one step. Lower max-num-batched-tokens in vllm_server_kwargs "
        "(1500 is one window), free some memory, or choose a smaller model."
    ),
    r"out of memory|OutOfMemory|available memory|Free memory|status -9": (
        "There is too little memory. Free some, choose a smaller model, or lower "
        "gpu-memory-utilization or kv-cache-memory-bytes in vllm_server_kwargs."
    ),
    r"trust_remote_code": (
        "This model brings code of its own. If you trust it, add trust-remote-code to "
        "vllm_server_kwargs."
    ),
    r"Failed to infer device|libcuda|No CUDA GPUs|NVIDIA driver": (
        "This vLLM needs a GPU and a driver for CUDA 13. Without one, install the `cpu` extra."
    ),
    r"Repository Not Found|valid model|Invalid repository|HFValidation|HfHubHTTP|huggingface": (
        "Check the model's name or folder, and that this machine can download it."
    ),
}


class ServerLog:
    def __init__(self) -> None:
        self.phase_seconds = dict.fromkeys(_PHASES, 0.0)
        self._from_first_error: list[str] = []
        self._last: collections.deque[str] = collections.deque(maxlen=_SHOWN_LINES)

    def add(self, line: str) -> str | None:
        """Returns the stage of the start that this line opens, if any."""
        for phase, pattern in _PHASES.items():
            if found := pattern.search(line):
                self.phase_seconds[phase] = max(self.phase_seconds[phase], float(found[1]))
        self._keep(_PREFIX.sub("", line))
        return next((stage for marker, stage in _STAGES.items() if marker in line), None)

    def explain(self, problem: str, advice: str | None = None) -> str:
        """The problem, the first error or else the log's end, and what to do about it."""
        title = "Its first error" if self._from_first_error else "Its last log lines"
        shown = "\n".join(f"  | {line[:400]}" for line in self._from_first_error or self._last)
        advice = advice or next(
            (text for pattern, text in _ADVICE.items() if re.search(pattern, shown, re.I)),
            "Check the model and vllm_server_kwargs; --verbose shows the whole log.",
        )
        return f"{problem} {title}:\n{shown}\n{advice}"

    def _keep(self, line: str) -> None:
        if _TRACEBACK.match(line) or _SHUTDOWN.search(line):
            return
        if _SURVIVED.search(line):
            self._from_first_error.clear()
        self._last.append(line)
        kept = self._from_first_error
        is_wanted = (kept or _EXCEPTION.match(line)) and not _NO_ERROR.match(line)
        if is_wanted and line not in kept and len(kept) < _SHOWN_LINES:
            kept.append(line)

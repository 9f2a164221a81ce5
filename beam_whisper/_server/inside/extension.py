"""A vLLM worker extension: our encoder for the served Whisper, and our small models beside it."""

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

from beam_whisper._aligner.aligner import Aligner
from beam_whisper._aligner.findings import Query
from beam_whisper._aligner.spectrogram import padded
from beam_whisper._aligner.torch_backend import TorchBackend
from beam_whisper._server import protocol
from beam_whisper._server.inside.encoder import Encoder


class Parts(NamedTuple):
    """What differs between a GPU and our CPU worker."""

    encode: Callable[[torch.Tensor], torch.Tensor]  # takes a row of samples for each window
    aligner_backend: TorchBackend
    keeps_states: bool = False  # whether `encode` answers for a recent window from memory


class Extension:
    """vLLM mixes this into its worker's class. Each API process makes the calls that set it up."""

    device: Any
    model_config: Any
    vllm_config: Any
    get_model: Callable[[], Any]

    def accept_samples(self) -> None:
        """Lets a request carry samples in place of a spectrogram."""
        model = self.get_model()
        if "embed_multimodal" not in vars(model):
            if not hasattr(self, "own_parts"):
                self.own_parts = Parts(Encoder(model, self.vllm_config), self._plain_backend())
            stock = model.embed_multimodal
            model.embed_multimodal = lambda samples=None, **others: (
                stock(**others) if samples is None else self.own_parts.encode(samples).unbind()
            )

    def load_aligner(self, folder: str, is_served_model: bool) -> None:
        if not hasattr(self, "_aligner"):
            parts = getattr(self, "own_parts", None)  # a model that is no Whisper has none
            backend = parts.aligner_backend if parts else self._plain_backend()
            self._aligner = Aligner(Path(folder), backend)
            shares = is_served_model and parts and parts.keeps_states
            self._served_states = self.own_parts.encode if shares else None

    def _plain_backend(self) -> TorchBackend:
        return TorchBackend(self.device, self.model_config.dtype)

    def begin(self, ticket: str, method: str, bodies: list[bytes]) -> list[bytes] | None:
        """Calls a method below. On a side stream, its result comes from `collect`."""
        work = functools.partial(torch.inference_mode()(getattr(self, method)), bodies)
        if not self.vllm_config.additional_config.get("side_streams"):
            return work()
        if method not in self._lanes:
            self._lanes[method] = _Lane(self.device)
        self._under_way[ticket] = self._lanes[method].submit(work)
        return None

    def collect(self, ticket: str) -> list[bytes] | None:
        return self._under_way.pop(ticket).result() if self._under_way[ticket].done() else None

    def align(self, bodies: list[bytes]) -> list[bytes]:
        queries = [protocol.decode(Query, body) for body in bodies]
        states = None
        if self._served_states:
            states = self._served_states(torch.from_numpy(padded([each.pcm for each in queries])))
        return [findings.encode() for findings in self._aligner.inspect(queries, states)]

    def analyse_voices(self, blocks: list[bytes]) -> list[bytes]:
        if not hasattr(self, "_analyser"):
            from beam_whisper._diarizer.analyser import Analyser  # most runs have no use for it

            self._analyser = Analyser(str(self.device))
        return [pieces.encode() for pieces in self._analyser.analyse_all(blocks)]

    @functools.cached_property
    def _lanes(self) -> dict[str, "_Lane"]:
        return {}

    @functools.cached_property
    def _under_way(self) -> dict[str, Future[list[bytes]]]:
        return {}


class _Lane(ThreadPoolExecutor):
    """A thread with its own CUDA stream, so that waiting for its results stalls no one else."""

    def __init__(self, device: torch.device) -> None:
        # Its many small kernels go ahead of the encoder's few large ones.
        stream = torch.cuda.Stream(device, priority=-1)
        super().__init__(1, "small-model", torch.cuda.set_stream, (stream,))

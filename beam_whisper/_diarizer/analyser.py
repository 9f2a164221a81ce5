"""The part of the work that takes models. It runs in a worker, or in a server that has a GPU."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from beam_whisper._core.errors import JobError
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._diarizer import spectra, weights
from beam_whisper._diarizer.janet import JaNet
from beam_whisper._diarizer.pieces import FRAME, OVERHANG, STEP, VOICES, Pieces
from beam_whisper._diarizer.resemblyzer import Resemblyzer
from beam_whisper._diarizer.segmentation import Segmentation

_PIECE = 25_440  # samples: the 160 spectra that Resemblyzer was trained on
_MIN_FRAMES = 8
_LEVEL = 10 ** (-24 / 20)  # Resemblyzer's spectrogram has no logarithm, so the level matters
_BATCH = 256
_NOBODY = -1


class Analyser:
    def __init__(self, device: str, model: str | None = None) -> None:
        files = weights.files(model)
        self._device = device
        try:
            self._segmentation = Segmentation(files.segmentation, device)
            self._encoders = [_encoder(file, device) for file in files.encoders]
        except Exception as error:  # each library has errors of its own
            names = ", ".join(map(str, [files.segmentation, *files.encoders]))
            raise JobError(f"The speaker models {names} cannot be loaded: {error}") from error

    def analyse(self, pcm: bytes) -> Pieces:
        """Takes a block of 16-bit samples from `with_context`. Times count from its second step."""
        return self.analyse_all([pcm])[0]

    @torch.inference_mode()
    def analyse_all(self, blocks: Sequence[bytes]) -> list[Pieces]:
        """The slow networks are recurrent, so a GPU does many blocks in about the time of one."""
        joined = np.frombuffer(bytearray().join(blocks), np.int16)
        samples = torch.from_numpy(joined).to(self._device) / 32768
        sizes = [len(block) // 2 for block in blocks]
        chunks = [block.unfold(0, 2 * STEP + OVERHANG, STEP) for block in samples.split(sizes)]
        activity = self._segmentation(torch.cat(chunks)).cpu().split(list(map(len, chunks)))
        found = [np.array(list(_solos(each.numpy())), np.int64).reshape(-1, 4) for each in activity]
        spans = [each[:, :2] * FRAME + OVERHANG // 2 for each in found]
        starts = STEP + np.cumsum([0, *sizes[:-1]])
        placed = np.concatenate([own + start for own, start in zip(spans, starts, strict=True)])
        # With no speech, one stand-in piece gives the empty arrays their widths.
        batches = torch.tensor(placed if len(placed) else [[0, 1]], device=self._device)
        described = [self.describe(samples, batch) for batch in batches.split(_BATCH)]
        ends = np.cumsum(list(map(len, found)))
        embeddings, cepstra = (
            np.split(torch.cat(parts).half().cpu().numpy(), ends)
            for parts in zip(*described, strict=True)
        )
        return [
            Pieces(spans[at] / SAMPLE_RATE, own[:, 2:], embeddings[at], cepstra[at])
            for at, own in enumerate(found)
        ]

    def describe(
        self, samples: torch.Tensor, spans: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The embeddings and cepstra of spans, each repeated to a piece's full length."""
        starts, ends = spans[:, :1], spans[:, 1:]
        repeated = samples[starts + torch.arange(_PIECE, device=self._device) % (ends - starts)]
        repeated *= _LEVEL / repeated.square().mean(1, keepdim=True).sqrt().clamp(min=1e-6)
        embeddings = [torch.nn.functional.normalize(each(repeated)) for each in self._encoders]
        return torch.cat(embeddings, 1), spectra.cepstra(repeated)


def _encoder(file: Path, device: str) -> Callable[[torch.Tensor], torch.Tensor]:
    if file.name == weights.RESEMBLYZER_FILE:
        return Resemblyzer(file, device)
    if file.name == weights.JANET_FILE:
        return JaNet(file, device)
    from beam_whisper._diarizer.onnx_encoder import OnnxEncoder  # only this needs onnxruntime

    return OnnxEncoder(file)


def _solos(activity: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
    """The frames at which each piece starts and ends, and its two tracks.

    Two chunks cover each step. A piece is a run of frames in which they hear one voice between
    them, and neither hears it change.
    """
    half = STEP // FRAME
    for step, (earlier, later) in enumerate(itertools.pairwise(activity)):
        both = np.stack([earlier[half:], later[:half]])
        _, second, first = np.sort(both).mean(0).T
        voices = both.argmax(-1)
        keys = np.where((first > 0.5) & (second < 0.5), voices[0] * VOICES + voices[1], _NOBODY)
        edges = np.flatnonzero(np.diff(keys, prepend=_NOBODY, append=_NOBODY))
        for start, end in itertools.pairwise(edges):
            if keys[start] != _NOBODY and end - start >= _MIN_FRAMES:
                tracks = voices[:, start] + [step * VOICES, (step + 1) * VOICES]
                count = math.ceil((end - start) / (_PIECE // FRAME + 5))
                cuts = np.linspace(start, end, count + 1).round() + step * half
                yield from ((*span, *tracks) for span in itertools.pairwise(cuts))

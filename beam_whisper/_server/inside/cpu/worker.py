"""vLLM's CPU worker, with a faster Whisper, whose encoder's output the aligner can share."""

import ctypes
import functools
import os
import platform
import time
from concurrent.futures import Future
from typing import Any

import torch
from torch import set_num_threads  # vLLM later replaces it with one that does nothing
from vllm import _custom_ops as ops
from vllm.model_executor.models import whisper
from vllm.v1.sample import sampler
from vllm.v1.worker.cpu_worker import CPUWorker

from beam_whisper._aligner.network import ENCODER_STEPS, HEAD_WIDTH
from beam_whisper._aligner.spectrogram import WINDOW_SAMPLES
from beam_whisper._aligner.torch_backend import TorchBackend, log_mel
from beam_whisper._server.hardware import cpu_flags
from beam_whisper._server.inside import scheduler
from beam_whisper._server.inside.cpu import cross_attention, encoder_attention, int8
from beam_whisper._server.inside.cpu.encoder_cache import EncoderCache
from beam_whisper._server.inside.cpu.encoder_pool import EncoderPool
from beam_whisper._server.inside.extension import Parts
from beam_whisper._server.protocol import THREADS_VARIABLE

_MAX_SMALL_WIDTH = 512  # whisper-base's: a larger model's steps keep all threads busy
_TRIM_SECONDS = 10


class Worker(CPUWorker):
    def init_device(self) -> None:
        # The environment holds the API process to one thread; the engine takes every core.
        if self.parallel_config.world_size == 1 and THREADS_VARIABLE in os.environ:
            set_num_threads(int(os.environ[THREADS_VARIABLE]))
        super().init_device()

    def load_model(self, *args: Any, **kwargs: Any) -> None:
        super().load_model(*args, **kwargs)
        model = self.get_model()
        if type(model).__name__ != "WhisperForConditionalGeneration":
            return
        self._encoder = model.model.encoder
        cores = torch.get_num_threads()
        has_pool = self._is_small() and cores > 1 and self.parallel_config.world_size == 1
        if has_pool:  # whose processes take what the decoder leaves
            set_num_threads(cores // 2)
        backend = self._quantise(model)
        self._replace_attention(model)
        if self.model_config.dtype != torch.float16:  # no other type overflows
            whisper.cast_overflow_tensors = lambda states: states
        # No transcription route returns a token's rank, which takes a pass over the vocabulary.
        sampler.batched_count_greater_than = lambda rows, _: torch.ones(len(rows), dtype=torch.long)
        # vLLM's own route brings spectrograms, and our attention takes one window at a time.
        model.model.get_encoder_outputs = lambda batch: torch.cat(
            [self._encoder(spectrogram[None]) for spectrogram in batch]
        )
        self._give_memory_back()  # that of the weights that were replaced
        submit = self._start_pool(cores).submit if has_pool else self._encode_now
        # A small model's states are wanted from the queue to the aligner; others only by a retry.
        # While one waits, all that were in flight before it are used again, and as many more come.
        batches = 5 if self._is_small() else 1
        self._recent = EncoderCache(batches * max(self.scheduler_config.max_num_seqs, 16), submit)
        self.own_parts = Parts(self._states, backend, keeps_states=True)
        if has_pool:  # which encodes a window while it waits for its turn
            scheduler.ON_ARRIVAL.append(self._recent.states)

    def _quantise(self, model: Any) -> TorchBackend:
        """Gives the aligner's backend, to match."""
        dtype = self.model_config.dtype
        plain = TorchBackend(self.device, dtype)
        # Beside bfloat16 it gains little speed, and costs some accuracy.
        if not self._wants_int8(by_default=dtype == torch.float32):
            return plain
        if not (self._is_small() and dtype == torch.float32 and self.model_config.enforce_eager):
            # oneDNN gains only on the layers that see 1,500 rows a window.
            for name, layer in model.named_modules():
                if ".encoder." in name or name.endswith("encoder_attn.kv_proj"):
                    int8.replace(layer, int8.by_onednn)
            return plain
        in_engine = functools.partial(int8.by_onnxruntime, threads=torch.get_num_threads())
        in_pool = functools.partial(int8.by_onnxruntime, threads=1)
        for name, layer in model.named_modules():
            int8.replace(layer, in_pool if ".encoder." in name else in_engine)
        return int8.Backend(in_engine)

    def _replace_attention(self, model: Any) -> None:
        dtype, features = self.model_config.dtype, cpu_flags()
        in_integers = self._wants_int8(by_default=True) and "avx2" in features
        attend = None
        if dtype == torch.bfloat16 and "avx512_bf16" in features and "amx_bf16" not in features:
            attend = _attend_in_bfloat16
        elif dtype == torch.float32 and in_integers and "avx512f" not in features:
            attend = encoder_attention.attend
            encoder_attention.kernel()  # once, before the pool forks
        for layer in self._encoder.layers if attend else ():
            layer.self_attn.attn.forward = attend
        if self.cache_config.cache_dtype != "auto":
            return
        # Our kernel cannot be compiled with the decoder, and needs whole tiles to a block.
        can_tile = self.model_config.enforce_eager and self.cache_config.block_size % 64 == 0
        for layer in model.model.decoder.layers:
            if dtype == torch.float32:
                _cache_in_float16(layer.self_attn.attn)
            if in_integers and can_tile:
                cross_attention.replace(layer.encoder_attn.attn)
            elif dtype == torch.float32:
                _cache_in_float16(layer.encoder_attn.attn)

    def _start_pool(self, size: int) -> EncoderPool:
        inputs = torch.empty(WINDOW_SAMPLES, dtype=torch.int16)
        outputs = torch.empty(
            ENCODER_STEPS, self.model_config.hf_config.d_model, dtype=self._kept_type()
        )
        return EncoderPool(size, self._encode, inputs, outputs)

    def _is_small(self) -> bool:
        return self.model_config.hf_config.d_model <= _MAX_SMALL_WIDTH

    def _wants_int8(self, by_default: bool) -> bool:
        wanted = self.vllm_config.additional_config.get("int8", by_default)
        return wanted and platform.machine() == "x86_64"

    def _kept_type(self) -> torch.dtype:
        dtype = self.model_config.dtype
        return torch.float16 if dtype == torch.float32 else dtype

    def _states(self, batch: torch.Tensor) -> torch.Tensor:
        if time.monotonic() > self._trim_due:
            self._give_memory_back()
        coming = [self._recent.states(samples) for samples in batch]
        return torch.stack([states.result() for states in coming]).to(self.model_config.dtype)

    def _give_memory_back(self) -> None:
        """Batches of ever-changing sizes leave hundreds of megabytes of holes in the heap."""
        ctypes.CDLL(None).malloc_trim(0)
        self._trim_due = time.monotonic() + _TRIM_SECONDS

    def _encode_now(self, samples: torch.Tensor) -> Future[torch.Tensor]:
        states: Future[torch.Tensor] = Future()
        states.set_result(self._encode(samples))
        return states

    def _encode(self, samples: torch.Tensor) -> torch.Tensor:
        # One window at a time keeps the activations in the CPU's cache.
        spectrogram = log_mel(samples[None], self._encoder.num_mel_bins)
        return self._encoder(spectrogram.to(self.model_config.dtype))[0].to(self._kept_type())


def _attend_in_bfloat16(
    queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
) -> torch.Tensor:
    """For one window. Without AMX, torch's own kernel does its bfloat16 sums at float32's speed.

    This is a kernel that vLLM has for other models, told that nothing is masked.
    """
    steps = queries.shape[-2]
    q, k, v = (each.reshape(steps, -1, HEAD_WIDTH) for each in (queries, keys, values))
    mixed = torch.empty(q.shape, dtype=q.dtype)
    zero, length = torch.tensor([0]), torch.tensor([steps])
    ops.cpu_mla_extend(
        *(q, k, v, mixed, k, v),
        req_to_token=torch.arange(2 * steps)[None],
        req_pool_indices=zero,
        seq_lens=length,
        extend_seq_lens=length,
        extend_start_loc=zero,
        max_len_extend=steps,
        sm_scale=HEAD_WIDTH**-0.5,
        logit_cap=0.0,
        is_cross_attn=True,
        sliding_window_size=-1,
        encoder_lens=length,
        sinks=None,
    )
    return mixed.view(queries.shape)


def _cache_in_float16(layer: Any) -> None:
    """The kernel still sums in float32, and Whisper's weights have no more bits than these."""
    attend = layer.forward

    def forward(*qkv: torch.Tensor | None) -> torch.Tensor:
        return attend(*(each if each is None else each.half() for each in qkv)).float()

    layer.kv_cache_torch_dtype, layer.forward = torch.float16, forward

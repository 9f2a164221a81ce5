"""A name for a window's spectrogram on which the API process and the engine agree."""

import hashlib

import torch


def digest(features: torch.Tensor) -> str:
    # The two processes hold it at different precisions; bfloat16 is the coarsest.
    bits = features.to(torch.bfloat16).contiguous().view(torch.int16)
    return hashlib.sha1(bits.numpy(), usedforsecurity=False).hexdigest()

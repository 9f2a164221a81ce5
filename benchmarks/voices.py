"""Synthetic speech, from Piper's voices."""

from collections.abc import Callable

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from beam_whisper._core.units import SAMPLE_RATE

Voice = Callable[[str], np.ndarray]


def piper(name: str) -> Voice:
    path = f"en/{name.replace('-', '/')}/{name}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)

    def say(text: str) -> np.ndarray:
        samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
        return soxr.resample(samples, voice.config.sample_rate, SAMPLE_RATE)

    return say

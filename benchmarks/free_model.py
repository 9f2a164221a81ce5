"""A Whisper that costs next to nothing, so that only the work around a model is left to measure."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from beam_whisper._core import hub, models

_SOURCE, _SOURCE_WIDTH = "openai/whisper-tiny", 384
_WIDTH = 64  # one head
_WORD = 264  # the token for " the"


def write(folder: Path) -> Path:
    """The first layer and the first head of whisper-tiny. It writes one word over and over."""
    source = hub.download(_SOURCE, models.FILES)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    weights = {
        name: np.ascontiguousarray(weight[tuple(map(_kept, weight.shape))])
        for name, weight in load_file(source / "model.safetensors").items()
        if ".layers." not in name or ".layers.0." in name
    }
    weights["model.decoder.layer_norm.weight"][:] = 0
    weights["model.decoder.layer_norm.bias"][:] = 1
    weights["model.decoder.embed_tokens.weight"][_WORD] = 0.2
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    shape = {"layers": 1, "attention_heads": 1, "ffn_dim": _WIDTH}
    config = {f"{side}_{name}": shape[name] for side in ("encoder", "decoder") for name in shape}
    _update(folder / "config.json", config | {"d_model": _WIDTH, "num_hidden_layers": 1})
    _update(folder / "generation_config.json", {"alignment_heads": [[0, 0]]})
    return folder


def _kept(size: int) -> slice:
    return slice(_WIDTH if size in (_SOURCE_WIDTH, 4 * _SOURCE_WIDTH) else size)


def _update(file: Path, changes: dict[str, object]) -> None:
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))

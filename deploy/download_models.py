"""Puts these models of the hub into the worker image, with one copy of their weights."""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

_SKIPPED = ["*fp32*", "original/*", "onnx/*"]

for name in sys.argv[1:]:
    small = ["*.json", "*.txt", "*.jinja", "*.model", "*.py"]
    folder = Path(snapshot_download(name, allow_patterns=small, ignore_patterns=_SKIPPED))
    # Voxtral comes in Hugging Face's format and in Mistral's, and vLLM reads only the second.
    weights = "consolidated*.safetensors" if (folder / "params.json").exists() else "*.safetensors"
    snapshot_download(name, allow_patterns=weights, ignore_patterns=_SKIPPED)
    if not any(folder.glob(weights)):
        sys.exit(f"{name} has no {weights}, so it cannot go into the image.")

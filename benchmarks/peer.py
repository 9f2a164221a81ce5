"""faster-whisper at its fastest: int8, batched, beam 1. Runs as a process of its own."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

_BATCH_SIZE = 8


def converted(model: str, cache: Path) -> Path:
    """The same weights in CTranslate2's format."""
    folder = cache / f"ctranslate2-{model.strip('/').replace('/', '-')}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        subprocess.run([sys.executable, "-m", "benchmarks.peer", model, partial], check=True)
        shutil.move(partial, folder)
    return folder


def _convert(model: str, folder: str) -> None:
    # Broken beside CPU torch, so they are hidden before transformers first looks for them.
    for name in ("torchvision", "torchaudio", "torchcodec"):
        sys.modules[name] = None  # type: ignore[assignment]
    from ctranslate2.converters import TransformersConverter

    copied = ["tokenizer.json", "preprocessor_config.json"]
    TransformersConverter(model, copy_files=copied).convert(folder, force=True)


def _transcribe(folder: str, language: str | None, cores: int, paths: list[str]) -> None:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = BatchedInferencePipeline(WhisperModel(folder, compute_type="int8", cpu_threads=cores))
    ready = time.time()
    texts = {}
    for path in paths:
        segments, _ = model.transcribe(path, language, beam_size=1, batch_size=_BATCH_SIZE)
        texts[path] = " ".join(segment.text.strip() for segment in segments)
    json.dump({"ready": ready, "texts": texts}, sys.stdout)


if __name__ == "__main__":
    if sys.argv[1:]:
        _convert(*sys.argv[1:])
    else:
        _transcribe(**json.load(sys.stdin))

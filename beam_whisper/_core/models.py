"""What can be known about a model without a server or the network."""

import json
import os
import re
from pathlib import Path
from typing import Any

GPU_MODEL, CPU_MODEL = "openai/whisper-large-v3-turbo", "openai/whisper-base"
TRANSLATING_MODEL = "openai/whisper-large-v3"  # turbo cannot
FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
CONFIGS = ("config.json", "params.json")  # Hugging Face's format, and Mistral's
_SHORT_NAME = re.compile(
    r"(?:whisper-)?((?:tiny|base|small|medium)(?:\.en)?|large(?:-v[123]|-v3-turbo)?|turbo)"
)
_ALIASES = {"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"}  # as in openai's
_WEIGHTS = ("consolidated.safetensors", "model.safetensors", "pytorch_model.bin")


def for_a_gpu(task: str | None = None) -> str:
    return TRANSLATING_MODEL if task == "translate" else GPU_MODEL


def full_name(model: str) -> str:
    """The hub's name for `small` or `large-v3`. A model's folder of that name comes first."""
    short = _SHORT_NAME.fullmatch(model)
    if not short or Path(model, "config.json").exists():
        return model
    return f"openai/whisper-{_ALIASES.get(short[1], short[1])}"


def problem_with(model: str) -> str | None:
    """Why a model that is given as a path cannot be served."""
    folder = Path(model)
    if not folder.is_dir():
        if folder.is_file():
            return f"{model} is a file. Give a folder in Hugging Face's format, or a name."
        return f"There is no model folder {model}." if model.startswith(("/", ".", "~")) else None
    if _has(folder, "model.bin") and _missing_weights(folder):
        return f"{model} is in faster-whisper's format. Give the model that it was converted from."
    lacks = _missing_beside_weights(folder)
    hint = " Those of the model that it was trained from will do." if lacks else ""
    if weights := _missing_weights(folder):
        lacks, hint = [*lacks, *weights], ""
    return f"The model folder {model} lacks {', '.join(lacks)}.{hint}" if lacks else None


def _has(folder: Path, *names: str) -> bool:
    return all((folder / name).exists() for name in names)


def _missing_beside_weights(folder: Path) -> list[str]:
    if _has(folder, "params.json"):
        return [] if _has(folder, "tekken.json") else ["tekken.json"]
    lacks = [] if _has(folder, "config.json") else ["config.json"]
    if not (_has(folder, "preprocessor_config.json") or _has(folder, "processor_config.json")):
        lacks.append("preprocessor_config.json")
    tokenizers = (["tokenizer.json"], ["vocab.json", "merges.txt"], ["tekken.json"])
    if not (any(_has(folder, *names) for names in tokenizers) or any(folder.glob("*.model"))):
        lacks.append("a tokenizer (tokenizer.json and tokenizer_config.json)")
    return lacks


def _missing_weights(folder: Path) -> list[str]:
    for name in _WEIGHTS:
        if _has(folder, name):
            return []
        if _has(folder, index := f"{name}.index.json"):
            shards = set(_json(folder / index).get("weight_map", {}).values())
            return sorted(shard for shard in shards if not _has(folder, shard))
    return [] if any(folder.glob("*.safetensors")) else [f"weights ({' or '.join(_WEIGHTS[1:])})"]


def _json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def folder_on_disk(model: str) -> Path | None:
    """The model's own folder, or its place in the Hugging Face cache if it is all there."""
    folder = _folder(model)
    if folder is None or folder == Path(model):
        return folder
    if _missing_weights(folder) or _missing_beside_weights(folder):
        return None
    # A Whisper's generation_config.json has the aligner's heads and the tokens to suppress.
    is_whisper = _json(folder / "config.json").get("model_type") == "whisper"
    return folder if not is_whisper or _has(folder, *set(FILES) - set(_WEIGHTS)) else None


def _folder(model: str) -> Path | None:
    model = full_name(model)
    if os.path.isdir(model):
        return Path(model)
    try:
        from huggingface_hub import try_to_load_from_cache  # slow to import

        configs = [try_to_load_from_cache(model, name) for name in CONFIGS]
    except (ImportError, ValueError):  # deploy.py runs with no packages; not a valid hub name
        return None
    return next((Path(config).parent for config in configs if isinstance(config, str)), None)


def without_float32_copy(model: str, place: Path) -> str:
    """large-v3 has its weights twice. vLLM can skip files in a download, but not in a folder."""
    folder = Path(model).absolute()
    if not (_has(folder, "model.safetensors") and any(folder.glob("*fp32*.safetensors"))):
        return model
    place.mkdir()
    for file in folder.iterdir():
        if "fp32" not in file.name:
            (place / file.name).symlink_to(file)
    return str(place)


def config_on_disk(model: str) -> dict[str, Any]:
    """Even if the weights are still to be downloaded."""
    folder = _folder(model)
    if folder is None:
        return {}
    is_voxtral = "whisper_model_args" in (_json(folder / "params.json").get("multimodal") or {})
    return _json(folder / "config.json") or ({"model_type": "voxtral"} if is_voxtral else {})

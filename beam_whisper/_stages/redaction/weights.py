"""A model's weights, as views of its mapped file, so that all processes share one copy."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

_TYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


class Weights:
    """The safetensors library copies whatever it reads, which takes longer than using it."""

    def __init__(self, folder: Path) -> None:
        content = np.asarray(np.memmap(folder / "model.safetensors", np.uint8, "r"))
        header_end = 8 + int.from_bytes(content[:8].tobytes(), "little")
        self._views = {
            name: content[header_end:][slice(*entry["data_offsets"])]
            .view(_TYPES[entry["dtype"]])
            .reshape(entry["shape"])
            for name, entry in json.loads(content[8:header_end].tobytes()).items()
            if entry.get("dtype") in _TYPES
        }

    def get(self, name: str, rows: int | slice | list[int] = slice(None)) -> np.ndarray:
        return np.require(self._views[name][rows], np.float32, "A")  # BLAS needs them aligned

    def linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self.get(f"{name}.weight").T + self.get(f"{name}.bias")

"""Finds the models. As a program, it downloads the default ones and prints where they are."""

from pathlib import Path
from typing import NamedTuple

from beam_whisper._core import hub, wheels
from beam_whisper._core.errors import JobError

# The network's weights are read by their names in this very export.
_SEGMENTATION = "onnx-community/pyannote-segmentation-3.0"
_SEGMENTATION_FILE = "onnx/model.onnx"
_SEGMENTATION_REVISION = "733a93b6473d019a773298e08cefa686894b1854"
_RESEMBLYZER = (
    "resemblyzer==0.1.4",
    "resemblyzer/pretrained.pt",
    "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)
_JANET = (
    "jadia==0.1.1",
    "jadia/assets/lite_v2.pt",
    "8576fe77c7c44e29957cebce386498912703373d3e752f887aa794aaef9e7ea9",
)
RESEMBLYZER_FILE, JANET_FILE = "pretrained.pt", "lite_v2.pt"
_OWN_SEGMENTATION = "segmentation.onnx"
_USUAL_NAMES = ("model.onnx", RESEMBLYZER_FILE)


class Files(NamedTuple):
    segmentation: Path
    encoders: list[Path]  # their embeddings are put side by side


def files(model: str | None) -> Files:
    """`model` is the setting `speaker_model`. Raises `JobError`."""
    try:
        if model is None:
            return Files(_segmentation(), [wheels.file(*_RESEMBLYZER), wheels.file(*_JANET)])
        folder = _folder(model)
        encoders, own = _encoders_in(folder, model), folder / _OWN_SEGMENTATION
        return Files(own if own.exists() else _segmentation(), encoders)
    except (OSError, ValueError) as error:  # the hub's client has a ValueError for a bad name
        wanted = f"The speaker model {model}" if model else "The models that tell voices apart"
        raise JobError(f"{wanted} could not be downloaded: {error}") from error


def _segmentation() -> Path:
    return hub.download(_SEGMENTATION, [_SEGMENTATION_FILE], _SEGMENTATION_REVISION).joinpath(
        _SEGMENTATION_FILE
    )


def _folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    if Path(model).exists() or model.startswith(("/", ".")):
        raise JobError(f"The speaker model {model} is not a folder.")
    return hub.download(model, ["*.onnx"])


def _encoders_in(folder: Path, model: str) -> list[Path]:
    found = [*folder.rglob("*.onnx"), *folder.rglob(RESEMBLYZER_FILE)]
    found = sorted(file for file in found if file.name != _OWN_SEGMENTATION)
    found = [file for file in found if file.name in _USUAL_NAMES] or found
    if len(found) != 1:
        holds = ", ".join(file.name for file in found) or "none"
        raise JobError(
            f"The speaker model {model} must hold one voice encoder, as an .onnx file or "
            f"Resemblyzer's {RESEMBLYZER_FILE}. It holds {holds}."
        )
    janet = found[0].with_name(JANET_FILE)
    return [*found, janet] if found[0].name == RESEMBLYZER_FILE and janet.exists() else found


if __name__ == "__main__":
    default = files(None)
    print(default.segmentation, *default.encoders, sep="\n")

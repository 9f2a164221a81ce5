"""Runs the official vLLM, which the worker image pins, with no GPU."""

import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "beam-whisper-tests")
VARIABLES = {
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "TORCHDYNAMO_DISABLE": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # or every start compiles vLLM's source again
}
FLAGS = {"dtype": "float32", "enforce-eager": True, "kv-cache-memory-bytes": 2**30}
_NEEDS_CUDA = re.compile(
    r"cuda-|nvidia-|nccl|torch|flashinfer|fastsafetensors|humming|instanttensor|pynvvideo|quack"
    r"|tilelang|tokenspeed|z3-"
)
_PINS = re.findall(r"^\S+==\S+", (ROOT / "deploy/requirements.txt").read_text(), re.MULTILINE)
_OURS = Path(sysconfig.get_path("purelib"))
_UV = [sys.executable, "-m", "uv", "--quiet"]


def python() -> Path:
    """Of an environment with the image's pins and this checkout, built once for each set."""
    pins = [pin for pin in _PINS if not _NEEDS_CUDA.match(pin)]
    recipe = str([sys.prefix, pins, Path(__file__).read_text()])
    folder = CACHE / f"vllm-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([*_UV, "venv", "--python", sys.executable, folder], check=True)
        subprocess.run([*_UV, "pip", "install", "--python", folder, "--no-deps", *pins], check=True)
        [plugin] = _OURS.glob("beam_whisper-*.dist-info")
        (move_to_the_cpu(folder) / plugin.name).symlink_to(plugin)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def installed() -> dict[str, str]:
    """Variables with which `beam-whisper` runs in that environment, and believes it has a GPU."""
    tools = python().parent
    programs = {
        "beam-whisper": f"#!{python()}\nfrom pipelines._commands import main\nmain()\n",
        "nvidia-smi": "#!/bin/sh\necho 'GPU 0: made up'\n",
    }
    for name, source in programs.items():
        if not (tools / name).exists():
            (tools / name).write_text(source)
            (tools / name).chmod(0o755)
    return VARIABLES | {"PATH": f"{tools}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


def move_to_the_cpu(environment: Path) -> Path:
    """Swaps what needs CUDA for this environment's own. Gives the other's site-packages."""
    names = [pin.partition("=")[0] for pin in _PINS if _NEEDS_CUDA.match(pin)]
    subprocess.run([*_UV, "pip", "uninstall", "--python", environment, *names], check=True)
    [theirs] = environment.glob("lib/python*/site-packages")
    # The official wheel has no CPU kernels. Ours has, with the torch that they were built against.
    for kernels in _OURS.glob("vllm/_C*.so"):
        (theirs / "vllm" / kernels.name).unlink(missing_ok=True)
        (theirs / "vllm" / kernels.name).symlink_to(kernels)
    for package in ("torch", "torchaudio", "torchvision"):
        for name in {file.parts[0] for file in importlib.metadata.files(package)} - {".."}:
            (theirs / name).symlink_to(_OURS / name)
    shutil.copy(ROOT / "beam_whisper/_server/inside/site/without_native_code.py", theirs)
    (theirs / "without_native_code.pth").write_text("import without_native_code\n")
    for name in ("gumbel.py", "logprob.py"):  # interpreted kernels are slow in small blocks
        _edit(theirs / "vllm/v1/worker/gpu/sample" / name, r"(\bBLOCK_SIZE ?= ?)\d+", r"\g<1>65536")
    # It would turn Triton off, for want of a driver.
    _edit(theirs / "vllm/triton_utils/importing.py", r"os.environ.get\(visible_devices_env\)", '""')
    return theirs


def _edit(file: Path, pattern: str, replacement: str) -> None:
    source, count = re.subn(pattern, replacement, file.read_text())
    assert count, f"{file} has changed."
    file.unlink()  # it is a link into uv's cache
    file.write_text(source)

"""The real Lhotse and NeMo, in an environment of their own that shares this one's torch.

Run there as a script, this file loads every line of a manifest, as a trainer would.
"""

import hashlib
import importlib.metadata
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "beam-whisper-tests")
_PACKAGES = ["lhotse==1.33.0", "nemo-toolkit[asr]==3.0.0"]
_FOR_TORCH = ["jinja2", "networkx", "sympy"]
_LEFT_OUT = "torch; python_version < '3'\ncuda-bindings; python_version < '3'\n"
_UV = [sys.executable, "-m", "uv", "--quiet"]


def load(manifest, folder):
    """From that working directory. By loader: each line's text, samples and their rate."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables["PATH"] = ""  # or ffmpeg would open what the loaders themselves cannot
    with tempfile.NamedTemporaryFile() as result:
        command = [_python(), "-I", __file__, manifest, result.name]
        subprocess.run(command, cwd=folder, env=variables, check=True)
        return pickle.load(result)


def _python():
    recipe = str([sys.prefix, _PACKAGES, _FOR_TORCH])
    folder = CACHE / f"trainers-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([*_UV, "venv", "--python", sys.executable, folder], check=True)
        (overrides := folder / "overrides.txt").write_text(_LEFT_OUT)
        install = ["pip", "install", "--python", folder, "--override", overrides]
        subprocess.run([*_UV, *install, *_PACKAGES, *_FOR_TORCH], check=True)
        [theirs] = folder.glob("lib/python*/site-packages")
        for name in {file.parts[0] for file in importlib.metadata.files("torch")} - {".."}:
            (theirs / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
        (folder / "ready").touch()
    return folder / "bin" / "python"


def _heard(cuts):
    return [(c.supervisions[0].text, c.load_audio().squeeze(), c.sampling_rate) for c in cuts]


def _with_lhotse(manifest):
    import lhotse

    cuts = lhotse.load_manifest(manifest)
    lhotse.validate(cuts, read_data=True)
    from_the_folder = _heard(cuts)
    os.chdir("/")
    lazy = lhotse.load_manifest_lazy(manifest).with_recording_path_prefix(Path(manifest).parent)
    return {"from the folder": from_the_folder, "by prefix": _heard(lazy.trim_to_supervisions())}


def _with_nemo(manifest):
    from nemo.collections.asr.parts.preprocessing.segment import AudioSegment
    from nemo.collections.common.data.lhotse.nemo_adapters import LazyNeMoIterator
    from nemo.collections.common.parts.preprocessing.manifest import item_iter

    own = []
    for item in item_iter(manifest):
        span = {name: item[name] for name in ("offset", "duration")}
        sound = AudioSegment.from_file(item["audio_file"], **span)
        own.append((item["text"], sound.samples, sound.sample_rate))
    return {"own": own, "through Lhotse": _heard(LazyNeMoIterator(manifest))}


if __name__ == "__main__":
    manifest, result = sys.argv[1:]
    loaded = (_with_lhotse if "cuts" in Path(manifest).name else _with_nemo)(manifest)
    Path(result).write_bytes(pickle.dumps(loaded))

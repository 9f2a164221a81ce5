"""From the command to one clip's transcript, beside a bare server's own start.

python -m benchmarks.start [MODEL]
"""

import sys
from pathlib import Path

from benchmarks import measure, servers

_CLIP = Path(__file__).parents[1] / "samples" / "welcome.flac"


def main(model: str = "openai/whisper-tiny") -> None:
    print(f"{model}, {measure.machine()}")
    with measure.scratch_folder() as scratch:
        measure.run_pipeline(scratch / "cold", "--input", _CLIP, "--model", model)  # fills caches
        with servers.running(model, stock=True) as endpoint:
            bare = endpoint.startup_seconds["total"]
        whole = measure.run_pipeline(scratch / "warm", "--input", _CLIP, "--model", model).seconds
    print(f"The bare server answers /health after {bare:.1f} s.")
    print(f"The whole command ends after {whole:.1f} s: {whole - bare:+.1f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Files from the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path


def download(
    repository: str, files: Sequence[str], revision: str | None = None, token: str | None = None
) -> Path:
    """The cache's folder with these files or patterns. Raises `OSError`.

    Files that are named outright need no network once they are there.
    """
    import huggingface_hub as hub  # slow to import

    cached = [hub.try_to_load_from_cache(repository, name, revision=revision) for name in files]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0]).removesuffix(files[0]))
    # The process may be a user's own program, so the opt-out lasts only for this call.
    was_off, hub.constants.HF_HUB_DISABLE_TELEMETRY = hub.constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        folder = Path(
            hub.snapshot_download(
                repository, revision=revision, allow_patterns=[*files], token=token
            )
        )
    except Exception as error:  # the client and its HTTP library each have errors of their own
        raise OSError(str(error)) from error
    finally:
        hub.constants.HF_HUB_DISABLE_TELEMETRY = was_off
    if missing := [name for name in files if not any(folder.rglob(name))]:
        raise FileNotFoundError(f"{repository} has no {', '.join(missing)}.")
    return folder

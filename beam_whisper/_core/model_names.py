"""Catches a model's name that leads nowhere, and suggests the one that was meant."""

import difflib
import os

from beam_whisper._core import families, hub, models
from beam_whisper._core.errors import UsageError

_SHORT = "tiny, base, small, medium, large-v3, turbo"


def check(model: str, token: str | None = None) -> None:
    """For a model to be served on this machine. Afterwards, its config.json is on disk."""
    if problem := models.problem_with(model):
        raise UsageError(problem)
    if model in families.PUBLISHED or os.path.isdir(model) or models.config_on_disk(model):
        return
    if "/" not in model:
        raise UsageError(_no_such(model))
    for name in models.CONFIGS:
        try:
            hub.download(model, [name], token=token)
            return
        except FileNotFoundError:
            continue
        except OSError as error:
            reason = str(error).strip().partition("\n")[0]
            advice = _suggestion(model) or "Check its name. A gated or private one needs HF_TOKEN."
            raise UsageError(
                f"The model {model} is no folder, and cannot be downloaded ({reason}). {advice}"
            ) from error
    raise UsageError(f"{model} has no config.json, so vLLM cannot serve it. {_suggestion(model)}")


def check_spelling(model: str) -> None:
    """For a model to be served elsewhere, which may have folders and tokens that we lack."""
    maker, slash, _ = model.partition("/")
    is_listed_whole = not slash or model.lower().startswith("openai/whis")
    if maker and is_listed_whole and model not in families.PUBLISHED and _suggestion(model):
        raise UsageError(_no_such(model))


def _no_such(model: str) -> str:
    advice = f"Give one of {_SHORT}, a hub name such as nvidia/canary-1b-v2, or a folder."
    return f"There is no model {model!r}. {_suggestion(model) or advice}"


def _suggestion(model: str) -> str:
    """Names are compared without their maker, so `canary` is enough."""
    meant = {name.partition("/")[2].lower(): name for name in families.PUBLISHED}
    sizes = [name.removeprefix("whisper-") for name in meant if name.startswith("whisper-")]
    maker, _, typed = model.lower().rpartition("/")
    if not maker:
        meant = {size: size for size in [*sizes, "turbo"]} | meant
    close = difflib.get_close_matches(typed, meant, n=1, cutoff=0.7)
    close = close or [name for name in meant if len(typed) > 3 and name.startswith(typed)]
    return f"Did you mean {meant[close[0]]!r}?" if close else ""

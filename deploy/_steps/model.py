"""The model that goes into the worker image. What the job would refuse at night is refused now."""

import argparse
import contextlib
import re
import sys

from _steps.gcloud import ROOT

sys.path.insert(0, str(ROOT))  # these modules need no installed package

from beam_whisper._core import families, languages, model_names, models


def for_the_image(given: argparse.Namespace) -> str:
    """Raises `ValueError`."""
    parameters = given.parameter
    task = parameters.get("task", "transcribe")
    model = models.full_name(given.model or models.for_a_gpu(task))
    model_names.check_spelling(model)
    if not (given.no_build or re.fullmatch(r"\w[\w.-]*/[\w.-]+", model)):
        raise ValueError(f"The image is built from the hub, and {model!r} is not a name there.")
    codes: tuple[str, ...] = ()
    if parameters.get("language", "auto").lower() not in ("", "auto"):
        with contextlib.suppress(ImportError):  # a code of three letters needs a package
            codes = languages.codes(languages.tags(parameters["language"]))
    family = families.of(model)
    if problem := family and family.problem_with(model, codes, task, parameters.get("prompt")):
        raise ValueError(problem)
    return model

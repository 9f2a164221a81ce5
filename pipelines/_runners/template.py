"""Prints deploy/metadata.json, the Flex Template's parameters, from the flags of `transcribe`."""

import argparse
import json
from typing import Any

from beam_whisper._sources.notifications import SUBSCRIPTION
from pipelines._cli import parsing
from pipelines._commands.transcribe import flags

_FOR_A_TERMINAL = {"help", "version", "plan", "no_wait", "verbose", "watch"}
_IN_A_BUCKET = {"input", "manifest", "input_root", "output"}
_REQUIRED = {"output", "sdk_container_image"}
_BEAM_FLAGS = {
    "sdk_container_image": "the image built from Dockerfile.worker",
    "dataflow_service_options": "another GPU: worker_accelerator=type:nvidia-tesla-t4;count:1",
}
_PATTERNS: dict[Any, str] = {
    parsing.boolean: "true|false",
    parsing.day: r"\d{4}-\d{2}-\d{2}",
    parsing.positive_float: r"[0-9]+(\.[0-9]+)?",
    parsing.positive_int: "[1-9][0-9]*",
    parsing.share: parsing.SHARE,
}


def metadata() -> str:
    actions = [action for action in flags.parser()._actions if action.dest not in _FOR_A_TERMINAL]
    parameters = [_parameter(a.dest, (a.help or "") % (), _pattern(a)) for a in actions]
    parameters += [_parameter(name, help, None) for name, help in _BEAM_FLAGS.items()]
    description = "Transcribes what is new in a bucket with Whisper on GPUs."
    template = {"name": "beam-whisper", "description": description, "parameters": parameters}
    return json.dumps(template, indent=2)


def _pattern(action: argparse.Action) -> str | None:
    if action.dest in _IN_A_BUCKET:
        return "gs://.+"
    if action.dest == "subscription":
        return SUBSCRIPTION
    return "|".join(action.choices) if action.choices else _PATTERNS.get(action.type)


def _parameter(name: str, help: str, pattern: str | None) -> dict[str, Any]:
    label = name.replace("_", " ").capitalize()
    parameter = {"name": name, "label": label, "helpText": help}
    checks = {"regexes": [f"^({pattern})$"]} if pattern else {}
    return parameter | {"isOptional": name not in _REQUIRED} | checks


if __name__ == "__main__":
    print(metadata())

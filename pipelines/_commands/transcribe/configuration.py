"""Turns the arguments, and what the output was made with, into one job."""

import argparse
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from beam_whisper import _sinks
from beam_whisper._core import model_names, storage
from beam_whisper._core.batching import Batching
from beam_whisper._core.errors import UsageError
from beam_whisper._core.models import CPU_MODEL, for_a_gpu, full_name
from beam_whisper._core.settings import (
    SETTINGS,
    RecordSettings,
    RunSettings,
    is_hashed,
    with_implied,
)
from beam_whisper._server import external, hardware
from beam_whisper._sinks import bigquery
from beam_whisper._sinks.cues import CueLimits
from beam_whisper._sources import dates
from beam_whisper._sources.inputs import Inputs, NothingFound
from beam_whisper._store import revision, settings
from beam_whisper._store.bigquery import check_known
from beam_whisper._store.output import Output, Remembered
from beam_whisper._store.watermark import Watermark
from beam_whisper._transforms import watch
from beam_whisper.handler import VLLMWhisperModelHandler
from pipelines._cli.program import say
from pipelines._commands.transcribe import flags
from pipelines._commands.transcribe.ending import Ending
from pipelines._runners.beam_options import Where

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    output: Output
    handler: VLLMWhisperModelHandler
    settings: RunSettings
    model_note: str  # the model, and why it was chosen
    ending: Ending
    is_stream: bool = False
    subscription: str | None = None

    @property
    def inference_args(self) -> dict[str, Any]:
        return self.settings.settings.only(SETTINGS)

    @property
    def batching(self) -> Batching:
        return self.handler._batching_for(self.inference_args)


def places(arguments: argparse.Namespace) -> Inputs:
    """The inputs, with the output's path."""
    inputs = Inputs.of(
        arguments.input,
        arguments.manifest,
        arguments.input_root,
        arguments.date,
        arguments.days or 1,
        arguments.audio_column,
    )
    output = storage.location(arguments.output)
    has_date = any(map(dates.is_dated, inputs.paths + inputs.manifests))
    if (arguments.days and not has_date) or (
        arguments.date and not (has_date or dates.is_dated(output))
    ):
        raise UsageError(
            "--date and --days need a path with a date in it, such as {date:%Y/%m/%d}."
        )
    if arguments.catch_up and not (has_date and _is_one_output(arguments)):
        raise UsageError("--catch_up needs a date in the input, and none in the output or root.")
    if flags.is_stream(arguments):
        watch.check(inputs, arguments.subscription)
        if dates.is_dated(output):
            raise UsageError("A stream has one --output, with no date in it.")
    return replace(inputs, output=dates.filled(output, inputs.days[0]))


def caught_up(arguments: argparse.Namespace, inputs: Inputs) -> Inputs:
    """With the days that earlier nights left unfinished."""
    wanted = not arguments.date if arguments.catch_up is None else arguments.catch_up
    watermark = _watermark(inputs, Output(inputs.output))
    if not (wanted and watermark and _is_one_output(arguments)):
        return inputs
    days = watermark.caught_up(inputs.days)
    if days != inputs.days:
        say(f"Catching up: reading {len(days):,} days, from {days[-1]} to {days[0]}.")
    return replace(inputs, days=days)


def checked(arguments: argparse.Namespace, inputs: Inputs) -> Inputs:
    """Redaction and replacements reach a finished output even if all its audio is gone."""
    if flags.is_stream(arguments):  # which may have nothing to do as yet
        return inputs
    try:
        inputs.check()
    except NothingFound as error:
        output = Output(inputs.output)
        if not any(storage.walk(output.at("transcripts/"), limit=1)):
            raise
        if inputs.paths or inputs.manifests:
            # Or a nightly job that always has --redact would pass over a missing input.
            if not revision.asks_for_more(output, arguments.redact, arguments.replacements):
                raise
            _LOG.warning("%s The finished records are revised all the same.", error)
        return replace(inputs, may_be_gone=True)
    return inputs


def resolve(
    arguments: argparse.Namespace,
    inputs: Inputs,
    output: Output,
    project: str | None,
    where: Where,
) -> Job:
    """`output` has what it remembers, and is still to be laid out."""
    model, why = _model(arguments, output.remembered, where)
    table = arguments.bigquery_table
    output = replace(
        output,
        bigquery_table=table and bigquery.full_name(table, project),
        day_patterns=inputs.day_patterns(),
        own_days_only=inputs.all_dated,
        read_only=arguments.plan,
    )
    cue_limits = _given(arguments, (field.name for field in fields(CueLimits)))
    output = settings.laid_out(output, arguments.formats, cue_limits)
    given = dict(with_implied(_given(arguments, SETTINGS)))
    overwrite = arguments.overwrite and (*_given(arguments, ["model"]), *given)
    remembered = output.remembered.settings or RecordSettings()
    if _sinks.TIMED & set(output.formats) and "timestamps" not in given:
        given["timestamps"] = "word" if remembered.timestamps == "word" else "segment"
    if "talk" in output.formats and not output.remembered.variants:
        given["timestamps"] = arguments.timestamps or "word"  # or pauses would count as talk
    known = replace(remembered, **given)
    has_speakers = known.speakers or known.channel_names
    if {"rttm", "talk"} & set(output.formats) and not has_speakers:
        given["speakers"] = "auto"
    if arguments.speaker_model and not (
        known.speakers or known.voices or given.get("speakers") or arguments.manifest
    ):
        raise UsageError("--speaker_model is for telling voices apart. Add --speakers auto.")
    run = settings.resolve(output, model, given, overwrite, arguments.redo_below)
    _check_against_earlier(output, remembered, run)
    if run.settings.voices and run.settings.voices != remembered.voices:
        from beam_whisper._stages.speakers import samples  # SciPy is slow to import

        samples.check(run.settings.voices, run.settings.speaker_model)
    if run.settings.pack_short_clips and not (run.settings.language or arguments.manifest):
        _LOG.warning("Nothing will be packed: give --language, or a manifest with languages.")
    elif run.settings.pack_short_clips and flags.is_stream(arguments) and where is Where.HERE:
        _LOG.warning("Nothing will be packed: on one machine, each arrival is sent at once.")
    handler = VLLMWhisperModelHandler(
        model,
        arguments.vllm_server_kwargs,
        max_batch_size=arguments.max_batch_size,
        max_batch_weight=arguments.max_batch_audio_secs,
        batch_bucket_boundaries=arguments.batch_bucket_boundaries,
        server_url=arguments.server_url,
        request_timeout_secs=arguments.request_timeout_secs,
        _progress=output.progress,
    )
    # The output's own model may not be needed: all may be finished, or only to be redacted.
    is_new = not (output.remembered.variants and model == remembered.model)
    if is_new and where is Where.HERE and not arguments.plan:
        handler._server.check(run.settings.in_effect())
    ending = Ending(output, inputs, arguments.max_failed_share, _watermark(inputs, output))
    is_stream = flags.is_stream(arguments)
    return Job(inputs, output, handler, run, model + why, ending, is_stream, arguments.subscription)


def _check_against_earlier(output: Output, known: RecordSettings, run: RunSettings) -> None:
    wanted, has_records = run.settings, bool(output.remembered.variants)
    if wanted.redact and wanted.redact != known.redact and has_records:
        check_known(output)
    if "prompt" not in run.named:
        if is_hashed(known.prompt):
            _LOG.warning(
                "A redacted output does not keep its prompt. To use it, give --prompt again."
            )
    elif (
        has_records
        and not run.may_redo
        and known.recognising(wanted.prompt).prompt != wanted.prompt
    ):
        say("The new prompt is for new recordings. Finished ones keep their words.")
    if "name_model" in run.named and "names" not in (wanted.redact or ""):
        raise UsageError("--name_model is for --redact names.")


def default_model(task: str | None = None) -> tuple[str, str]:
    if hardware.detect().gpus:
        return for_a_gpu(task), " (the default on a GPU)"
    return CPU_MODEL, " (the default on a CPU)"


def _model(arguments: argparse.Namespace, known: Remembered, where: Where) -> tuple[str, str]:
    if name := arguments.model:
        if arguments.server_url:  # which may know the model by its short name
            return name, ""
        if where is not Where.DATAFLOW and os.path.isdir(name):
            return os.path.abspath(name), ""
        if not (known.settings and known.settings.model == name):
            model_names.check_spelling(full_name(name))
        return full_name(name), ""
    if known.settings and known.settings.model:
        return known.settings.model, " (as the output was made)"
    if where is Where.DATAFLOW:
        return for_a_gpu(arguments.task), " (the default on Dataflow)"
    if arguments.server_url:
        served = list(external.served_models(external.base_url(arguments.server_url)))
        if not served:
            raise UsageError("The server does not say which model it has. Give --model.")
        return served[0], " (the server's)"
    if where is Where.HERE:
        return default_model(arguments.task)
    return for_a_gpu(arguments.task), " (the default on a cluster)"


def _watermark(inputs: Inputs, output: Output) -> Watermark | None:
    dated = list(filter(dates.is_dated, inputs.paths + inputs.manifests))
    return Watermark.of(output, dated) if dated and not inputs.may_be_gone else None


def _is_one_output(arguments: argparse.Namespace) -> bool:
    return not any(dates.is_dated(path or "") for path in (arguments.output, arguments.input_root))


def _given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}

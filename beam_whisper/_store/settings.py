"""Resolves a run's settings against those that its output remembers, and remembers new ones."""

import collections
import contextlib
import itertools
import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from beam_whisper import _sinks
from beam_whisper._core import pinned, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.settings import (
    BINDING,
    SETTINGS,
    Affects,
    RecordSettings,
    RunSettings,
    Settings,
    affecting,
    parsed,
    redacting_all,
    with_implied,
)
from beam_whisper._core.speakers import OFF
from beam_whisper._sinks.cues import CueLimits
from beam_whisper._store import erasures, revision, shards
from beam_whisper._store.output import Output, Remembered
from beam_whisper._store.plan import is_stored_as

_REMEMBERED = (*BINDING, *affecting(Affects.TIMES, Affects.STAGES))
# Another value of these would mix unlike transcripts in one output. A prompt only grows with it.
_CONSISTENT = tuple(name for name in BINDING if name != "prompt")
_LAYOUT_VERSION = 2  # a higher one makes the next run go through every record once
_SAMPLE_RECORDS = 100
_SAMPLE_FILES = 100_000  # the listing is lazy, and ends with the sample
_STALE_SECONDS = 1.0

_last_read: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}  # by output and stream


def opened(
    output: str | os.PathLike[str] | Output,
    formats: Iterable[str] | None = None,
    bigquery_table: str | None = None,
    **cue_limits: Any,
) -> Output:
    """Takes a path, or an output that is open already."""
    if isinstance(output, Output):
        return output
    recalled = recall(Output(storage.location(output), bigquery_table=bigquery_table))
    return laid_out(recalled, formats, cue_limits)


def recall(output: Output) -> Output:
    """With what it remembers of earlier runs."""
    return replace(
        output, remembered=_remembered(output), erasures_at_start=erasures.file_names(output)
    )


def laid_out(
    output: Output, formats: Iterable[str] | None, cue_limits: Mapping[str, Any]
) -> Output:
    """What is None is as the output was last made."""
    known, old = output.remembered, output.remembered.layout
    formats = known.formats if formats is None else _sinks.checked_formats(formats)
    given = {name: value for name, value in cue_limits.items() if value is not None}
    if given and not _sinks.SUBTITLES & set(formats):
        raise UsageError(f"--{min(given)} is for subtitles. Add srt or vtt to --formats.")
    if not all(value > 0 for value in given.values()):
        raise UsageError("The limits of a subtitle must be above 0.")
    limits = replace(known.cue_limits, **given)
    in_the_files = CueLimits(**old["cue_limits"]) if "cue_limits" in old else known.cue_limits
    output = replace(
        output,
        formats=formats,
        cue_limits=limits,
        remade_formats=tuple(_sinks.SUBTITLES) if limits != in_the_files else (),
        day_patterns=tuple(sorted({*old.get("day_patterns", ()), *output.day_patterns})),
        has_pointers=output.own_days_only or old.get("is_dated", False),
    )
    # Whatever is new in the layout has to reach the records of every day once.
    own_days_only = (
        output.own_days_only
        and old == _layout(output, output.root_depths)
        and not any("" in days for days in shards.pending(output).values())
    )
    return replace(output, own_days_only=own_days_only)


def followed(
    output: Output, run: RunSettings | None, may_be_stale: bool = False
) -> tuple[Output, RunSettings | None]:
    """For a stream: with the formats, times and stages that other runs have set since it began."""
    key, asked_at = (output.path, output.run.name), time.monotonic()
    read_at, state = _last_read.get(key, (None, {}))
    if not (may_be_stale and read_at and asked_at - read_at < _STALE_SECONDS):
        state = output.read_meta("settings")
        _last_read[key] = asked_at, state
    if not state:
        return output, run
    then, now = output.remembered, _parsed(state, output.remembered.layout)
    output = replace(
        output,
        remembered=replace(then, settings=now.settings),
        **_changed(then, now, ("formats", "cue_limits")),
    )
    if run and now.settings:
        names = affecting(Affects.TIMES, Affects.STAGES)
        changed = _changed(then.settings or RecordSettings(), now.settings, names)
        changed["redact"] = redacting_all(run.settings.redact, now.settings.redact)
        run = replace(run, settings=replace(run.settings, **changed))
    return output, run


def is_current(layout: Mapping[str, Any]) -> bool:
    """False if .state/ was deleted, or is an earlier release's."""
    return layout.get("layout_version") == _LAYOUT_VERSION


def resolve(
    output: Output,
    model: str,
    given: Mapping[str, Any],
    overwrite: bool | Collection[str] = False,
    redo_below: float | None = None,
) -> RunSettings:
    """Settings that are not given are the output's. One that no record has is refused."""
    known = output.remembered.settings or RecordSettings()
    given = {name: value for name, value in with_implied(given).items() if value is not None}
    given = _with_voices(known, revision.carried(known, given))
    named = ("model", *sorted(given))
    forced = (named if overwrite else None) if isinstance(overwrite, bool) else tuple(overwrite)
    if unknown := set(forced or ()) - set(named):
        raise UsageError(f"overwrite names {min(unknown)!r}, which is no setting that was given.")
    checked = Settings.checked(known.without_hashed_prompts().only(SETTINGS) | given, model)
    settings = RecordSettings(model=model, **asdict(checked))
    run = RunSettings(output.path, output.run.name, settings, named, forced, redo_below)
    asked = {name: value for name, value in run.given.items() if name in _CONSISTENT}
    variants = output.remembered.variants
    if variants and not (run.may_redo or any(_fits(asked, each) for each in variants)):
        differences = [
            f"{name} is {_shown(getattr(known, name))} there, not {_shown(value)}"
            for name, value in asked.items()
            if value != getattr(known, name)
        ]
        raise UsageError(
            f"{output.path} was made with other settings: {'; '.join(differences)}. "
            "Use another --output, or --overwrite to redo its recordings."
        )
    return run


def remember(output: Output, run: RunSettings, redid_all: bool = False) -> None:
    """Only once the settings have proved to work, or the next plain run would fail by them too."""
    known, settings = _remembered(output), run.settings
    old = known.settings or settings
    settings = replace(settings, redact=redacting_all(old.redact, settings.redact))
    variants = (*known.variants, settings.only(_CONSISTENT))
    if redid_all:
        forced = settings.only(name for name in run.forced if name in _CONSISTENT)
        variants = tuple({**variant, **forced} for variant in variants)
    elif known.variants:  # redoing some records leaves the settings for new recordings as they were
        is_new_prompt = "prompt" in run.named and not run.may_redo
        settings = replace(settings, **old.only(_CONSISTENT if is_new_prompt else BINDING))
    _write(output, Remembered(settings, variants, output.formats, output.cue_limits))


def remember_revision(output: Output, wanted: Mapping[str, Any]) -> None:
    """Before it is applied to any record, so that a redaction is never forgotten halfway."""
    known = _remembered(output)
    if known.settings:
        _write(output, replace(known, settings=replace(known.settings, **wanted)))


def remember_layout(output: Output, root_depths: Collection[int]) -> None:
    output.write_state("layout", _layout(output, root_depths))


def _with_voices(known: RecordSettings, given: dict[str, Any]) -> dict[str, Any]:
    """The output's folder of voices is taken as it is now. It may be gone, if nothing needs it."""
    if given.get("voices"):
        speakers = parsed("speakers", given.get("speakers", ""))
        if speakers == OFF:
            raise UsageError("--voices needs speakers, not --speakers off.")
        has_count = speakers or known.speakers not in (None, OFF)
        return given if has_count else given | {"speakers": "auto"}
    if known.voices and "voices" not in given:
        with contextlib.suppress(UsageError):
            return given | {"voices": parsed("voices", pinned.path_of(known.voices))}
    return given


def _remembered(output: Output) -> Remembered:
    state, layout = output.read_meta("settings") or _guessed(output), output.read_state("layout")
    if not state:
        return Remembered(layout=layout)
    known = _parsed(state, layout)
    has_records = any(output.list_records("", files=_SAMPLE_FILES))
    return known if has_records else replace(known, variants=())


def _parsed(state: Mapping[str, Any], layout: Mapping[str, Any]) -> Remembered:
    settings = RecordSettings(**RecordSettings.of(state["settings"]).only(_REMEMBERED))
    variants = (settings, *map(RecordSettings.of, state.get("variants", ())))
    return Remembered(
        settings,
        _distinct(each.only(_CONSISTENT) for each in variants),
        tuple(name for name in _sinks.FORMATS if name in state["formats"]),
        CueLimits(**state.get("cue_limits", layout.get("cue_limits", {}))),
        layout,
    )


def _changed(old: Any, new: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(new, name) for name in names if getattr(new, name) != getattr(old, name)}


def _write(output: Output, known: Remembered) -> None:
    assert known.settings
    state = {
        "settings": known.settings.for_storing().only(_REMEMBERED),
        "variants": _distinct(known.variants),
        "formats": known.formats,
        "cue_limits": asdict(known.cue_limits),
    }
    if output.read_meta("settings") != json.loads(json.dumps(state)):
        output.write_meta("settings", state)


def _fits(asked: Mapping[str, Any], variant: Mapping[str, Any]) -> bool:
    return all(
        is_stored_as(value, variant[name]) if name == "language" else value == variant[name]
        for name, value in asked.items()
    )


def _layout(output: Output, root_depths: Collection[int]) -> dict[str, Any]:
    return {
        "layout_version": _LAYOUT_VERSION,
        "formats": list(output.formats),
        "cue_limits": asdict(output.cue_limits),
        "bigquery": output.bigquery_table or output.remembered.layout.get("bigquery"),
        "day_patterns": list(output.day_patterns),
        "is_dated": output.has_pointers,
        "root_depths": sorted(root_depths),
    }


def _guessed(output: Output) -> dict[str, Any]:
    """From a sample of the records. The commonest settings win, and of two as common the older."""
    sample = list(itertools.islice(output.list_records("", files=_SAMPLE_FILES), _SAMPLE_RECORDS))
    found = filter(None, (output.sound_record(listed.stem) for listed in sample))
    made = list(map(records.settings_of, sorted(found, key=lambda each: each["transcribed_at"])))
    if not made:
        return {}
    first_made = [each for each in made if each.redo_below is None] or made
    counts = collections.Counter(json.dumps(each.only(_REMEMBERED)) for each in first_made)
    formats = (shards.formats_present(output) or {"jsonl"}).union(*(s.formats for s in sample))
    redact = redacting_all(*(each.redact for each in made))
    return {
        "settings": json.loads(counts.most_common()[0][0]) | {"redact": redact},
        "variants": list(map(asdict, made)),
        "formats": formats,
    }


def _distinct(variants: Iterable[Mapping[str, Any]]) -> tuple[Mapping[str, Any], ...]:
    return tuple({json.dumps(variant): variant for variant in variants}.values())


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(value)

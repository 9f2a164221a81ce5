"""report.html: one self-contained page about a run."""

import itertools
import json
import os
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from beam_whisper._core import ids
from beam_whisper._core.record import Record
from beam_whisper._core.units import clock, spoken_duration

MAX_TRANSCRIPTS = 200
_MAX_SEGMENTS = 60
_MAX_CHARACTERS = 5000
_MAX_WARNINGS = 5
_MAX_METADATA_FIELDS = 12
_MAX_METADATA_CHARACTERS = 120
_VIDEO_SUFFIXES = (".3gp", ".m4v", ".mkv", ".mov", ".mp4", ".ogv", ".webm")  # that browsers play
_UNSURE_BELOW = -1.0  # openai/whisper's threshold for avg_logprob


def excerpt(record: Record) -> dict[str, Any]:
    """What the page shows of a record. Its size is bounded, however long the recording."""
    segments: list[dict[str, Any]] = []
    characters = 0
    for segment in record.get("segments", ())[:_MAX_SEGMENTS]:
        if characters < _MAX_CHARACTERS:
            shown = ("start", "end", "text", "speaker", "channel")
            segments.append({name: segment.get(name) for name in shown})
            characters += len(segment["text"])
    metadata = itertools.islice(record.get("metadata", {}).items(), _MAX_METADATA_FIELDS)
    return {
        **{name: record[name] for name in ("id", "source", "duration", "language")},
        "offset": record["settings"].get("span_offset") or 0,
        "metadata": {_brief(name): _brief(v) for name, v in metadata if v not in (None, "")},
        "segments": segments,
        "more_segments": len(record.get("segments", ())) - len(segments),
        "warnings": list(record.get("warnings", ())[:_MAX_WARNINGS]),
        "is_unsure": (record.get("avg_logprob") or 0) < _UNSURE_BELOW,
    }


def rank(excerpt: dict[str, Any]) -> tuple[bool, bool, str]:
    """Those that need a look come first, and are the last to be left out."""
    return not excerpt["warnings"], not excerpt["is_unsure"], excerpt["id"]


def render(
    summary: dict[str, Any],
    excerpts: list[dict[str, Any]],
    failures: list[dict[str, Any]],
    output: str,
) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "address": lambda source: _address(source, output),
        "clock": clock,
        "duration": spoken_duration,
        "number": "{:,}".format,
    }
    environment.tests["video"] = lambda source: source.lower().endswith(_VIDEO_SUFFIXES)
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        run=summary,
        excerpts=sorted(excerpts, key=rank),
        failures=failures,
        unsure_below=_UNSURE_BELOW,
        output=shlex.quote(output),
    )


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:_MAX_METADATA_CHARACTERS] + "…" * (len(text) > _MAX_METADATA_CHARACTERS)


def _address(source: str, output: str) -> str:
    """Where a browser can get the audio, or nothing."""
    if source.startswith("gs://"):
        return "https://storage.cloud.google.com/" + quote(source.removeprefix("gs://"))
    if not source or "://" in source or "://" in output:
        return ""
    return "./" + quote(os.fsencode(os.path.relpath(ids.on_disk(source), output)))

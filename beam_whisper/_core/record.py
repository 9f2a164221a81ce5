"""The JSON record: the one truth about a recording, from which all else is derived."""

import dataclasses
import datetime
import functools
import json
from collections.abc import Mapping
from typing import Any

from beam_whisper._core.errors import JobError
from beam_whisper._core.ids import printable, short_hash
from beam_whisper._core.settings import RecordSettings
from beam_whisper.transcript import Segment, Transcript

SCHEMA_VERSION = 1
Record = dict[str, Any]


class DamagedRecord(ValueError):
    def __init__(self, cause: str, is_whole: bool) -> None:
        super().__init__(cause)
        self.is_whole = is_whole  # then a person mistyped it. If not, it was cut short


def from_transcript(
    transcript: Transcript, fingerprint: str, settings: Mapping[str, Any]
) -> Record:
    record = {"schema_version": SCHEMA_VERSION, **transcript.to_dict()}
    record["metadata"] = as_json(transcript.metadata)
    source = printable(transcript.source or "")
    record |= {"source": source, "fingerprint": fingerprint, "checksum": checksum(record)}
    return record | {"settings": dict(settings)}


def to_transcript(record: Record) -> Transcript:
    transcript = _parse(record)[0]
    return dataclasses.replace(transcript, segments=tuple(map(_as_corrected, transcript.segments)))


def settings_of(record: Record) -> RecordSettings:
    return RecordSettings.of(record["settings"])


def checksum(record: Record) -> str:
    """Of the text and of the segments, so that a person's correction of either shows."""
    parts = (record["text"], record.get("segments", []))
    # Not as typed: an editor may sort the keys, or write 1.0 as 1.
    plain = (json.dumps(json.loads(json.dumps(p), parse_int=float), sort_keys=True) for p in parts)
    return "".join(short_hash(part)[:8] for part in plain)


def may_be_corrected(record: Record) -> bool:
    """True, too, if it has no checksum to tell by."""
    return record.get("checksum") != checksum(record)


def without_words(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """For a redacted output. The column `txt` is a shard's own transcript of the recording."""
    return {name: value for name, value in metadata.items() if name != "txt"}


def as_json(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A program's metadata may hold dates, NumPy's numbers or NaN."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(dict(metadata), default=plain), parse_constant=lambda _: None)


def encode(value: Any) -> bytes:
    """One line of JSON. Characters that some readers take for line breaks are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode(errors="replace") + b"\n"


def decode(content: bytes) -> Record | None:
    """None for JSON of some other kind. A number typed as "0.5" is read as a number."""
    try:
        record = json.loads(content)
    except ValueError as error:
        plain = content.replace(b"\0", b"").rstrip()
        is_whole = plain.endswith(b"}") and b'"fingerprint"' in plain
        raise DamagedRecord(f"it is not valid JSON ({error})", is_whole) from None
    if not isinstance(record, dict) or not record.keys() & {"schema_version", "fingerprint"}:
        return None
    version = record.get("schema_version")
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise JobError("The output was written by a newer beam-whisper. Upgrade to add to it.")
    if not (isinstance(version, int) and isinstance(record.get("fingerprint"), str)):
        raise DamagedRecord("it needs its schema_version and fingerprint", "segments" in record)
    transcript, settings = _parse(record)
    return _retyped(record, transcript) | {"settings": _retyped(record["settings"], settings)}


def _as_corrected(segment: Segment) -> Segment:
    """A person who corrects a segment's text seldom corrects its words too."""
    spelled = "".join(word.word for word in segment.words)
    is_stale = "".join(spelled.split()) != "".join(segment.text.split())
    return dataclasses.replace(segment, words=()) if is_stale else segment


def _parse(record: Record) -> tuple[Transcript, Any]:
    import pydantic  # slow to import

    try:
        transcript, settings = _validator().validate_python((record, record.get("settings")))
        datetime.datetime.fromisoformat(transcript.transcribed_at)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(["settings"] * int(first["loc"][0]) + list(map(str, first["loc"][1:])))
        raise DamagedRecord(f"at {place}: {first['msg']}", is_whole=True) from None
    except ValueError:
        raise DamagedRecord("transcribed_at is not a time", is_whole=True) from None
    return transcript, settings


@functools.cache
def _validator() -> Any:
    import pydantic

    config = pydantic.ConfigDict(allow_inf_nan=False)
    return pydantic.TypeAdapter(tuple[Transcript, RecordSettings], config=config)


def _retyped(typed: Any, parsed: Any) -> Any:
    """What was typed, unknown fields and all, with each known value as it was understood."""
    if isinstance(parsed, tuple):
        return list(map(_retyped, typed, parsed))
    if not dataclasses.is_dataclass(parsed):
        return parsed
    known = vars(parsed)
    return {name: _retyped(v, known[name]) if name in known else v for name, v in typed.items()}

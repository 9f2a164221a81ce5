"""The index under .state/: for each shard of the tables, what its records were when last seen.

It is a cache. A run trusts an entry while the record's file has the same etag, and else reads it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_whisper._core import record as records
from beam_whisper._core.record import Record
from beam_whisper._core.work import Span
from beam_whisper._store.output import Output


class Indexed(NamedTuple):
    """Stored as a list, so a new field goes last."""

    etag: str = ""  # of the record's file
    row_hash: str | None = None
    cache_key: str | None = None  # a recording with the same one needs nothing
    source: str | None = None  # where its audio was last seen
    # Stands for the BigQuery tables that have its row. "" if none can, and None if unknown.
    bigquery: str | None = None
    first_source: str | None = None  # the record's own
    segments_hash: str | None = None  # that the files beside it were made from
    text_hash: str | None = None
    follows_text: bool = False  # they follow the text, which alone was corrected
    id: str | None = None
    fingerprint: str | None = None
    span_offset: float = 0.0
    span_duration: float | None = None
    audio_etag: str | None = None  # of the file or archive at `source`
    has_pointer: bool = False  # see `identity.write_pointer`

    @property
    def home(self) -> str:
        return self.source or self.first_source or ""

    @property
    def span(self) -> Span:
        return self.span_offset, self.span_duration

    def describing(self, record: Record) -> "Indexed":
        """What was noted of another recording under this id is dropped."""
        offset, duration = records.settings_of(record).span
        is_same = self.fingerprint in (None, record["fingerprint"])
        is_same = is_same and self.first_source in (None, record["source"])
        return (self if is_same else Indexed())._replace(
            id=record["id"],
            first_source=record["source"],
            fingerprint=record["fingerprint"],
            span_offset=offset,
            span_duration=duration,
        )

    def row_key(self, stem: str) -> tuple[str, str, str]:
        """By which its row is found in BigQuery."""
        return self.id or stem, self.first_source or "", self.fingerprint or ""


@dataclass
class Index:
    entries: dict[str, Indexed] = field(default_factory=dict)
    table_etags: dict[str, str] = field(default_factory=dict)
    outdated_rows: set[tuple[str, str, str]] = field(default_factory=set)  # still in BigQuery


def read(output: Output, shard: str) -> Index:
    state = output.read_state(f"index/{shard}")
    width = len(Indexed._fields)
    entries = {stem: Indexed(*values[:width]) for stem, values in state.get("entries", {}).items()}
    return Index(entries, state.get("table_stamps", {}), set(map(tuple, state.get("outdated", ()))))


def cache_hits(output: Output, shards: Iterable[str]) -> set[int]:
    """A hash of each record's stem, etag and cache key. Whole entries take far more memory."""
    entries = (item for shard in shards for item in read(output, shard).entries.items())
    return {hash((stem, each.etag, each.cache_key)) for stem, each in entries if each.cache_key}


def write(output: Output, shard: str, index: Index) -> None:
    state = {"entries": index.entries, "table_stamps": index.table_etags}
    output.write_state(f"index/{shard}", state | {"outdated": sorted(index.outdated_rows)})

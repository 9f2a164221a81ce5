"""Goes through all of an output's records, for programs and for the commands that read them."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator

from beam_whisper._core import ids, storage
from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.record import DamagedRecord, Record
from beam_whisper._store import index, shards
from beam_whisper._store.output import Output
from beam_whisper.transcript import Transcript

_EMPTY: Record = {"segments": [], "warnings": [], "metadata": {}}


def read_transcripts(output: str | os.PathLike[str]) -> Iterator[Transcript]:
    """Every transcript in an output folder, local or in a bucket, from its records.

    A damaged record raises a `ValueError` that names it, after all the others have been given.
    """
    return _transcripts(existing(output))


def existing(path: str | os.PathLike[str]) -> Output:
    output = Output(storage.location(path))
    signs = ("transcripts/", "summary.json", ".state/")
    if not any(any(storage.walk(output.at(sign), limit=1)) for sign in signs):
        raise UsageError(f"{output.path} holds no transcripts. Give the output of a run.")
    return output


def _transcripts(output: Output) -> Iterator[Transcript]:
    problems = []
    for listed in output.list_records(""):
        try:
            if record := output.read_record(listed.stem):
                yield records.to_transcript(record)
        except records.DamagedRecord as error:
            problems.append(f"{output.at(f'transcripts/{listed.stem}.json')}: {error}.")
    if problems:
        raise ValueError("\n".join(["Some records are damaged:", *problems]))


class Scan:
    """A record that cannot be read is passed over, and named in `problems`."""

    def __init__(self, path: str) -> None:
        self.output = existing(path)
        self.problems: list[str] = []
        self._etags = {each.stem: each.etag for each in self.output.list_records("")}

    def records(self) -> Iterator[Record]:
        """In order of id, with every field, and the path where a run last saw its source."""
        entries = (item for _, known in self._indexes() for item in known.entries.items())
        moved = {stem: e.source for stem, e in entries if e.source not in (None, e.first_source)}
        for stem, content in self._contents(sorted(self._etags)):
            if record := self._decoded(stem, content):
                yield record | {"source": ids.on_disk(moved.get(stem) or record["source"])}

    def quickly(self, wanted: Callable[[bytes], bool] = bool) -> Iterator[Record]:
        """Each record whose JSON is `wanted`, in no order, and checked only as far as needed."""
        unread = dict(self._etags)
        for shard, known in self._indexes():
            table = storage.stat(shards.table_path(self.output, "jsonl", shard))
            if not table or table.etag != known.table_etags.get("jsonl"):
                continue
            # One read stands for all the records that have not changed since the table was made.
            same = {stem for stem, e in known.entries.items() if unread.get(stem) == e.etag}
            for stem in same:
                del unread[stem]
            for row in map(json.loads, filter(wanted, storage.lines(table.path))):
                if ids.file_stem(row["id"]) in same:
                    yield _EMPTY | row
        for stem, content in self._contents(unread):
            if wanted(content) and (
                record := _plain(stem, content) or self._decoded(stem, content)
            ):
                yield _EMPTY | record

    def _indexes(self) -> Iterator[tuple[str, index.Index]]:
        return ((name, index.read(self.output, name)) for name in shards.indexed(self.output))

    def _contents(self, stems: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        def read(stem: str) -> tuple[str, bytes | None]:
            try:
                return stem, self.output.read(stem)
            except OSError as error:
                self.problems.append(f"transcripts/{stem}.json: {error.strerror or error}.")
                return stem, None

        found = storage.each(self.output.path, read, stems)
        return ((stem, content) for stem, content in found if content is not None)

    def _decoded(self, stem: str, content: bytes) -> Record | None:
        try:
            record = records.decode(content)
        except DamagedRecord as error:
            self.problems.append(f"transcripts/{stem}.json: {error}.")
            return None
        return _EMPTY | record if record and ids.file_stem(record["id"]) == stem else None


def _plain(stem: str, content: bytes) -> Record | None:
    """Checking the whole would take most of the time of a search."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(content)
        has_fields = isinstance(record["metadata"], dict) and isinstance(record["settings"], dict)
        if (
            has_fields
            and ids.file_stem(record["id"]) == stem
            and all(
                isinstance(each["text"], str) and isinstance(each["start"], int | float)
                for each in record["segments"]
            )
        ):
            return record
    return None

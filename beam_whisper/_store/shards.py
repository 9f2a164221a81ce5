"""How the tables and the index are divided into shards, and which days' shards are behind.

A record's shard follows from its id, so it is never in two. A "day" is the dated start of an id,
and the day "" stands for the ids that have none, or for the whole output.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator

from beam_whisper import _sinks
from beam_whisper._core import ids, storage
from beam_whisper._store.output import Output, is_partial

INDEX = ".state/index/"
TABLE_FORMATS = frozenset(_sinks.TABLES)
ROWS_A_SHARD = 20_000
_GROWTH = 4  # more shards mean reading every record again, so it happens seldom
_SHARD = re.compile(r"((?=[^.]*\d[^.]*-[0-9a-f]{6}-\d{5}-of)[0-9A-Za-z-]+-)?\d{5}-of-(\d{5})")
_SAMPLE_FILES = 20


def shard_count(records: int) -> int:
    count = 1
    while count * ROWS_A_SHARD < records:
        count *= _GROWTH
    return count


def shard_name(output: Output, stem: str, count: int) -> str:
    return f"{day_label(output.day_of(stem))}{zlib.crc32(stem.encode()) % count:05}-of-{count:05}"


def day_label(day: str) -> str:
    """What the names of a day's shards start with."""
    if not day:
        return ""
    return f"{re.sub(r'[^0-9A-Za-z]+', '-', day).strip('-')[-60:]}-{ids.short_hash(day)[:6]}-"


def count_in(shard: str) -> int:
    return int(shard.rpartition("-")[2])


def table_path(output: Output, kind: str, shard: str) -> str:
    table = _sinks.TABLES[kind]
    return output.at(f"tables/{table.name}-{shard}.{table.suffix}")


def is_table(output: Output, path: str) -> bool:
    """Whether a run could have written it."""
    name, _, suffix = path.removeprefix(output.at("tables/")).rpartition(".")
    table, _, shard = name.partition("-")
    is_known = any(each[:2] == (table, suffix) for each in _sinks.TABLES.values())
    return is_known and bool(_SHARD.fullmatch(shard))


def some_shards(output: Output, kind: str) -> list[str]:
    table = _sinks.TABLES[kind]
    return list(_shards(output.at(f"tables/{table.name}-"), "", table.suffix, _SAMPLE_FILES))


def formats_present(output: Output) -> set[str]:
    return {kind for kind in _sinks.TABLES if some_shards(output, kind)}


def undated_shard_count(output: Output) -> int | None:
    """None unless the index shows one way of dividing the records whose ids have no date."""
    shards = _shards(output.at(INDEX), "0", "json")
    counts = {count_in(shard) for shard in shards if shard.count("-") == 2}
    return counts.pop() if len(counts) == 1 else None


def indexed(output: Output, day: str = "") -> list[str]:
    """The shards that have an index."""
    return [name.removeprefix("index/") for name in output.state_names(f"index/{day_label(day)}")]


def stale(output: Output, days: Collection[str], current: Collection[str]) -> dict[str, str]:
    """The files of those days' shards that are no longer in use, each with its shard."""
    kinds = [(f"tables/{table.name}-", table.suffix) for table in _sinks.TABLES.values()]
    return {
        output.at(f"{start}{shard}.{suffix}"): shard
        for start, suffix in (*kinds, (INDEX, "json"))
        for day in days
        for shard in set(_shards(output.at(start), day_label(day), suffix)) - set(current)
    }


def remove_half_written(output: Output) -> None:
    for entry in storage.walk(output.at("tables/.")):
        if is_partial(entry.path):
            storage.delete(entry.path)


def mark_pending(output: Output, days: Collection[str], name: str = "") -> None:
    """Before a record changes, so that the next run compacts its day if this one is killed."""
    if days:
        output.write_state(f"pending/{output.run.name}{name}", {"days": sorted(days)})


def pending(output: Output) -> dict[str, list[str]]:
    """The days of each mark, by its name. A stream knows better than its own mark."""
    return {
        name.removeprefix("pending/"): output.read_state(name).get("days", [""])
        for name in output.state_names("pending/")
        if name != stream_mark(output)
    }


def stream_mark(output: Output) -> str:
    return f"pending/{output.run.name}-stream"


def settle_pending(output: Output, marks: Iterable[str], days_left: Collection[str]) -> None:
    mark_pending(output, days_left)
    for mark in marks:
        if not (days_left and mark == output.run.name):
            storage.delete(output.at(f".state/pending/{mark}.json"))


def _shards(start: str, label: str, suffix: str, files: int | None = None) -> Iterator[str]:
    for entry in storage.walk(start + label, limit=files):
        name, _, found = entry.path[len(start) :].rpartition(".")
        if found == suffix and _SHARD.fullmatch(name):
            yield name

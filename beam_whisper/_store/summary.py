"""A run's own account: failures.jsonl, summary.json, report.html, and whether the job fails."""

import collections
import itertools
import json
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from beam_whisper import __version__
from beam_whisper._core import record as records
from beam_whisper._core import storage
from beam_whisper._core.batching import Batching
from beam_whisper._core.errors import JobError
from beam_whisper._core.record import Record
from beam_whisper._core.settings import SETTINGS, RunSettings
from beam_whisper._core.work import Need
from beam_whisper._sinks import report
from beam_whisper._sources.place import Ignored
from beam_whisper._store import shards
from beam_whisper._store.output import Output
from beam_whisper._store.plan import Erased, Finished
from beam_whisper.transcript import Failure

_FAILURES_SHOWN = 100
_ERROR, _FAILURES = "error.txt", "failures.jsonl"
_FAILURES_SHOWN_A_REASON = 20
_COUNTS = ("transcribed", "skipped", "ignored", "erased", "encoder_passes", "kept_copies")


@dataclass
class Totals:
    """Adds up what a run did, in bounded memory however many recordings there are."""

    # Keys are a group and a name, such as ("languages", "en").
    counts: collections.Counter[tuple[str, Any]] = field(default_factory=collections.Counter)
    audio_seconds: float = 0.0
    excerpts: list[dict[str, Any]] = field(default_factory=list)
    failures: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    run: RunSettings | None = None
    days: set[str] = field(default_factory=set)  # of the run's recordings
    not_redacted: list[str] = field(default_factory=list)

    def add(self, item: Finished | Ignored | Erased | Failure | RunSettings) -> None:
        if isinstance(item, Erased):
            self.counts["total", "erased"] += 1
        elif isinstance(item, Finished | Ignored):
            self.counts["total", "finished" if isinstance(item, Finished) else "ignored"] += 1
            if isinstance(item, Finished) and item.need is Need.UNSCORED:
                self.counts["total", "unscored"] += 1
            if isinstance(item, Finished) and item.has_copy:
                self.counts["total", "kept_copies"] += 1
        elif isinstance(item, Failure):
            self.counts["failures", item.reason] += 1
            self._keep_failures(item.reason, [asdict(item)])
        elif isinstance(item, RunSettings):
            self.run = item
        else:
            raise TypeError(f"WriteTranscripts takes transcripts, not {type(item).__name__}.")

    def add_record(self, record: Record, batching: Batching) -> None:
        bucket = batching.bucket(record["duration"])
        self.audio_seconds += record["duration"]
        self.counts["total", "transcribed"] += 1
        self.counts["buckets", (bucket, batching.bucket_name(bucket))] += 1
        self.counts["languages", record["language"] or "none"] += 1
        self.counts.update(("warnings", warning["code"]) for warning in record["warnings"])
        self._keep_excerpts([report.excerpt(record)])

    def add_server(self, figures: dict[str, Any]) -> None:
        """Each of a worker's processes watches the same server; the longest watch counts."""
        if figures["samples"] >= self.servers.get(figures["worker"], figures)["samples"]:
            self.servers[figures["worker"]] = figures

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        total = cls()
        for part in parts:
            total.include(part)
        return total

    def include(self, part: "Totals") -> None:
        self.run = self.run or part.run
        self.days |= part.days
        self.counts.update(part.counts)
        self.audio_seconds += part.audio_seconds
        self._keep_excerpts(part.excerpts)
        for reason, failures in part.failures.items():
            self._keep_failures(reason, failures)
        for figures in part.servers.values():
            self.add_server(figures)

    def with_failures(self, failures: Iterable[Failure]) -> "Totals":
        """A copy that has these in place of its own."""
        others = {key: count for key, count in self.counts.items() if key[0] != "failures"}
        copy = replace(self, counts=collections.Counter(others), failures={})
        for failure in failures:
            copy.add(failure)
        return copy

    def group(self, wanted: str) -> dict[Any, int]:
        """The commonest first."""
        return {name: n for (group, name), n in self.counts.most_common() if group == wanted}

    def _keep_excerpts(self, excerpts: list[dict[str, Any]]) -> None:
        self.excerpts += excerpts
        if len(self.excerpts) > report.MAX_TRANSCRIPTS:
            self.excerpts.sort(key=report.rank)
            del self.excerpts[report.MAX_TRANSCRIPTS :]

    def _keep_failures(self, reason: str, failures: list[dict[str, Any]]) -> None:
        kept = self.failures.setdefault(reason, [])
        kept += failures[: _FAILURES_SHOWN_A_REASON - len(kept)]


def write(
    output: Output,
    totals: Totals,
    failures: Sequence[Iterable[Failure]],
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The totals add to the `earlier` summary of the run. Its failures are given whole."""
    summary = _summary(output, totals, earlier or {})
    excerpts = {excerpt["id"]: excerpt for excerpt in totals.excerpts}
    for record in _some_records(output) if summary["skipped"] or earlier else ():
        if len(excerpts) < report.MAX_TRANSCRIPTS:
            excerpts.setdefault(record["id"], report.excerpt(record))
    shown = [excerpts[name] for name in sorted(excerpts)]
    examples = [failure for group in totals.failures.values() for failure in group]
    output.write("report.html", report.render(summary, shown, examples, output.path))
    for folder in (f"runs/{output.run.name}/", ""):
        with storage.replacing(output.at(f"{folder}failures.jsonl")) as file:
            file.writelines(records.encode(asdict(each)) for each in itertools.chain(*failures))
        output.write(
            f"{folder}summary.json", json.dumps(summary, indent=2, ensure_ascii=False) + "\n"
        )
    return summary


def read(output: Output) -> dict[str, Any]:
    """This run's summary. Empty until it has one."""
    return json.loads(storage.read(output.at(f"runs/{output.run.name}/summary.json")) or b"{}")


def failures(output: Output) -> Iterator[Failure]:
    """This run's, as of its summary."""
    path = output.at(f"runs/{output.run.name}/{_FAILURES}")
    lines = storage.lines(path) if storage.stat(path) else ()
    return (Failure(**json.loads(line)) for line in lines)


def rewrite_report(output: Output) -> None:
    """The latest run's, from what the output holds now."""
    try:
        summary = json.loads(storage.read(output.at("summary.json")) or b"")
    except ValueError:
        storage.delete(output.at("report.html"))
        return
    stems = itertools.islice(output.list_records(""), report.MAX_TRANSCRIPTS)
    found = filter(None, (output.sound_record(listed.stem) for listed in stems))
    path = output.at("failures.jsonl")
    lines = itertools.islice(storage.lines(path) if storage.stat(path) else (), _FAILURES_SHOWN)
    excerpts, failures = list(map(report.excerpt, found)), list(map(json.loads, lines))
    output.write("report.html", report.render(summary, excerpts, failures, output.path))


def _summary(output: Output, totals: Totals, earlier: Mapping[str, Any]) -> dict[str, Any]:
    run, asked = output.run, totals.run
    counts, wall = collections.Counter(totals.group("total")), time.time() - run.started
    counts["skipped"] = counts["finished"] - counts["transcribed"]
    counts.update({name: earlier.get(name, 0) for name in _COUNTS})
    audio_seconds = totals.audio_seconds + earlier.get("audio_seconds", 0)

    def summed(name: str, new: Mapping[str, int]) -> collections.Counter[str]:
        return collections.Counter(earlier.get(name)) + collections.Counter(new)

    warnings = summed("warnings_by_code", totals.group("warnings"))
    buckets = {name: count for (_, name), count in sorted(totals.group("buckets").items())}
    return {
        "run": run.name,
        "version": __version__,
        "started_at": f"{run.started_at:%Y-%m-%dT%H:%M:%SZ}",
        "transcribed": counts["transcribed"],
        "skipped": counts["skipped"],
        "failed": sum(totals.group("failures").values()),
        "ignored": counts["ignored"],
        "erased": counts["erased"],
        "audio_seconds": round(audio_seconds, 3),
        "wall_seconds": round(wall, 3),
        "speed": round(audio_seconds / wall, 2),
        "encoder_passes": counts["encoder_passes"],
        "kept_copies": counts["kept_copies"],
        "not_redacted": totals.not_redacted,
        "settings": asked.settings.for_storing().only(("model", *SETTINGS)) if asked else {},
        "failures_by_reason": totals.group("failures"),
        "warnings_by_code": dict(warnings.most_common()),
        "languages": dict(summed("languages", totals.group("languages")).most_common()),
        "buckets": dict(summed("buckets", buckets)),
        "server": _average(list(totals.servers.values())) or earlier.get("server"),
    }


def _average(servers: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Over the workers' servers: the highest of the peaks, and the mean of all else."""
    if not servers:
        return None

    def combined(figures: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
        for name in dict.fromkeys(itertools.chain(*figures)):
            values = [each[name] for each in figures if name in each]
            if isinstance(values[0], dict):
                yield name, dict(combined(values))
            elif name not in ("worker", "samples"):
                yield name, round((max if "peak" in name else statistics.fmean)(values), 3)

    return {"count": len(servers), **dict(combined(servers))}


def _some_records(output: Output) -> Iterator[records.Record]:
    """Finished earlier. They come from a table, since that takes one read."""
    for shard in shards.some_shards(output, "jsonl")[:1]:
        lines = storage.lines(shards.table_path(output, "jsonl", shard))
        yield from map(json.loads, itertools.islice(lines, report.MAX_TRANSCRIPTS))


def check_failures(output: Output, summary: Mapping[str, Any], max_share: float | None) -> None:
    """Raises if so much failed that the job has to, and leaves the reason in the run's folder.

    What a run that passed has reported is not counted again, or one broken file would fail every
    night with nothing new.
    """
    failed, transcribed = summary["failed"], summary["transcribed"]
    folder = f"runs/{output.run.name}/"
    if _is_too_many(failed, transcribed, max_share) and (transcribed or summary["skipped"]):
        reported = {failure for run in _passed_runs(output) for failure in _failures(run)}
        failed = sum(failure not in reported for failure in _failures(output.at(folder)))
    if not _is_too_many(failed, transcribed, max_share):
        return
    cause = (
        f"{failed:,} of {failed + transcribed:,} recordings failed, more than --max_failed_share "
        f"{max_share:g} allows"
        if transcribed
        else f"Every recording that was tried failed ({failed:,})"
    )
    message = f"{cause}. See {output.at(folder + _FAILURES)}."
    output.write(folder + _ERROR, f"{message}\n")
    raise JobError(message)


def _is_too_many(failed: int, transcribed: int, max_share: float | None) -> bool:
    if not (failed and transcribed):
        return failed > 0
    return max_share is not None and failed / (failed + transcribed) > max_share


def _passed_runs(output: Output) -> list[str]:
    paths = {entry.path for entry in storage.walk(output.at("runs/")) if entry.size}
    folders = (path.removesuffix(_FAILURES) for path in paths if path.endswith(_FAILURES))
    own = output.at(f"runs/{output.run.name}/")
    return [folder for folder in folders if folder != own and folder + _ERROR not in paths]


def _failures(folder: str) -> Iterator[tuple[str, str]]:
    for failure in map(json.loads, storage.lines(folder + _FAILURES)):
        yield failure["id"], failure["reason"]

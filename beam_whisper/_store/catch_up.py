"""Lets the tables, BigQuery and the report catch up with the records.

A batch run does so once, with its shards spread over the workers, and then `conclude`s. A stream
does so again and again, on one worker, for the shards that its news touches.
"""

import collections
import contextlib
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from beam_whisper import _sinks
from beam_whisper._core import ids, storage
from beam_whisper._core.errors import JobError
from beam_whisper._core.settings import RunSettings
from beam_whisper._sinks import report
from beam_whisper._store import compact, erase, erasures, lock, moves, settings, shards, summary
from beam_whisper._store.compact import Compacted, Scope
from beam_whisper._store.output import Listed, Output
from beam_whisper._store.plan import Finished
from beam_whisper._store.revision import Revision
from beam_whisper._store.summary import Totals
from beam_whisper.transcript import Failure

_LOG = logging.getLogger(__name__)
SECONDS = 20  # from a stream's first news to its catching up
BIGQUERY_SECONDS = 120  # at most 720 load jobs a day, of the 1,500 that a table takes
_CLOSING_SECONDS = 10  # for the records that are being saved


@dataclass
class News:
    """What a stream has done since it last caught up."""

    totals: Totals = field(default_factory=Totals)
    # The latest for each stem and source.
    outcomes: dict[tuple[str, str | None], Finished | Failure] = field(default_factory=dict)

    @classmethod
    def of(cls, totals: Totals, outcomes: Iterable[Finished | Failure]) -> "News":
        new = (each for each in outcomes if isinstance(each, Failure) or not each.is_indexed)
        return cls(totals, {(compact.stem_of(each), each.source): each for each in new})

    def add(self, later: "News") -> None:
        self.totals.include(later.totals)
        self.outcomes |= later.outcomes

    @property
    def is_worth_telling(self) -> bool:
        """Not of ignored files alone: those may be the very files that catching up writes."""
        return any(key != ("total", "ignored") for key in +self.totals.counts)


def begin(output: Output) -> None:
    """Makes up for a run that was killed."""
    if not (output.read_only or settings.is_current(output.remembered.layout)):
        output.migrate()
    moves.finish(output)


def conclude(
    output: Output,
    scope: Scope,
    totals: Totals,
    compacted: list[Compacted],
    failures: Iterable[Failure],
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Gives the summary. `earlier` is that of the same run, which the totals add to."""
    ending, total = compact.finish(output, scope, compacted), Totals.of([totals])
    total.not_redacted = ending.not_redacted
    for failure in ending.refused:
        total.add(failure)
    counts, run = total.group("total"), total.run
    if unscored := counts.get("unscored"):
        _LOG.warning("--redo_below passed over records that have no avg_logprob: %d.", unscored)
    have_worked = counts.get("transcribed") or not counts.get("tried_in_vain")
    if run and ending.records and have_worked:
        saw_all = not output.own_days_only and counts.get("finished") == ending.records
        overwrites = run.overwrite is not None and run.redo_below is None
        settings.remember(output, run, saw_all and overwrites)
    written = summary.write(output, total, (failures, ending.refused), earlier)
    erase.enforce(output, ending.has_erased)
    return written


def catch_up(output: Output, run: RunSettings | None, news: News) -> dict[str, Any]:
    """Takes the output and the run as they were when the stream began. Gives the summary."""
    # Commands wait for the first lock, and another stream's catching up for the second.
    with lock.shared(output.path), lock.held(output.at(".state")):
        while True:
            now, run_now = settings.followed(output, run)
            written = _catch_up(now, run_now, news)
            # In a bucket, a redaction may have begun meanwhile, and lost a table to this one's.
            after = settings.followed(output, run)[0]
            if Revision.of(after.remembered.settings) == Revision.of(now.remembered.settings):
                return written
            news = News()


class Follower:
    """Catches up in a thread of this process: at the start, after any news, and when closed."""

    def __init__(self, output: Output, run: RunSettings | None) -> None:
        self._output = output
        self._run = run
        self._news = News()
        self._saving = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._turn = threading.Lock()
        self._has_begun = False

    def begin(self) -> None:
        """The first call catches up, and the others wait for that."""
        with self._turn:
            if not self._has_begun:
                catch_up(self._output, self._run, News())
                self._has_begun = True
                threading.Thread(target=self._follow, name="catch-up", daemon=True).start()

    @contextlib.contextmanager
    def saving(self) -> Iterator[News]:
        """Gives the news to add to. It raises once closed, so that nothing counts as dealt with."""
        news = News()
        with self._changed:
            if self._closed.is_set():
                raise JobError("The stream has ended.")
            self._saving += 1
        try:
            yield news
        finally:
            with self._changed:
                self._saving -= 1
                self._news.add(news)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._saving, _CLOSING_SECONDS)
        if not self._has_begun:  # it has saved nothing
            return
        self._catch_up()
        if not self._saving:
            storage.delete(self._output.at(f".state/{shards.stream_mark(self._output)}.json"))

    def _follow(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._news.is_worth_telling or self._closed.is_set())
            output = self._output
            has_bigquery = output.bigquery_table or storage.stat(output.at("bigquery.json"))
            if self._closed.wait(BIGQUERY_SECONDS if has_bigquery else SECONDS):
                return
            try:
                self._catch_up()
            except Exception as error:
                _LOG.warning("The tables could not catch up, and will try again: %s", error)

    def _catch_up(self) -> None:
        with self._turn:
            with self._changed:
                news, self._news = self._news, News()
            try:
                catch_up(self._output, self._run, news)
            except Exception:
                with self._changed:
                    news.add(self._news)
                    self._news = news
                raise


def _catch_up(output: Output, run: RunSettings | None, news: News) -> dict[str, Any]:
    """The stream's mark tells other runs that the tables may be behind, and the first of them to
    end removes it. So without it, the stream has yet to go through the whole output.
    """
    mark = output.read_state(shards.stream_mark(output))
    enforced = frozenset(mark.get("erasures", output.erasures_at_start))
    limits = vars(output.cue_limits) if _sinks.SUBTITLES & set(output.formats) else {}
    recalled = replace(settings.recall(output), own_days_only=True)
    output = settings.laid_out(recalled, output.formats, limits)
    output = replace(output, erasures_at_start=enforced)
    if not mark:
        begin(output)
        shards.mark_pending(output, [""], "-whole")  # which stays if this is cut off
        _mark(output, enforced)
    scope = compact.scope(output, {output.day_of(stem) for stem, _ in news.outcomes}, run)
    compacted = [compact.compact(output, scope, *shard) for shard in _shards(output, scope, news)]
    failures = _failures(output, news)
    totals = news.totals.with_failures(failures)
    # The excerpts were made when their records were saved, perhaps before a redaction or an erase.
    shown = (output.sound_record(ids.file_stem(each["id"])) for each in totals.excerpts)
    totals.run, totals.excerpts = run, list(map(report.excerpt, filter(None, shown)))
    written = conclude(output, scope, totals, compacted, failures, summary.read(output))
    if recalled.erasures_at_start != enforced:
        _mark(output, recalled.erasures_at_start)
    return written


def _mark(output: Output, enforced: Iterable[str]) -> None:
    output.write_state(shards.stream_mark(output), {"days": [""], "erasures": sorted(enforced)})


def _shards(
    output: Output, scope: Scope, news: News
) -> Iterable[tuple[str, list[Listed | Finished]]]:
    listed = [each for day in scope.days for each in compact.listed(output, day)]
    sizes = collections.Counter(output.day_of(each.stem) for each in listed)
    looked_up = storage.each(
        output.path, lambda each: compact.facts_of(each, output, scope), news.outcomes.values()
    )
    by_shard = collections.defaultdict(list)
    for fact in (*listed, *(fact for facts in looked_up for fact in facts)):
        by_shard[compact.shard_of(fact, output, scope, sizes)].append(fact)
    return by_shard.items()


def _failures(output: Output, news: News) -> list[Failure]:
    """All of the run's that still stand. BigQuery is asked again about the rows that it refused."""
    earlier = (each for each in summary.failures(output) if each.reason != "bigquery_refused")
    outcomes = (News.of(Totals(), earlier).outcomes | news.outcomes).values()
    erased = erasures.current(output)
    return [each for each in outcomes if isinstance(each, Failure) and not erased.hides(each)]

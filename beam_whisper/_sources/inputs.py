"""What `--input` and `--manifest` name: files, folders and globs, perhaps for certain days."""

import datetime
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from beam_whisper import _sources
from beam_whisper._core import ids, storage
from beam_whisper._core.errors import UsageError
from beam_whisper._sources import dates, folders
from beam_whisper._sources.archives import members
from beam_whisper._sources.folders import WILDCARD
from beam_whisper._sources.place import Ignored, Place

Path = str | os.PathLike[str]


class NothingFound(UsageError):
    """An input is not there, or holds no recordings."""


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...] = ()
    manifests: tuple[str, ...] = ()
    given_root: str | None = None
    days: tuple[datetime.date, ...] = ()  # the last first
    output: str = ""
    audio_column: str | None = None
    may_be_gone: bool = False  # the run is only for redacting or replacing in finished records

    @classmethod
    def of(
        cls,
        paths: Path | Iterable[Path],
        manifests: Path | Iterable[Path] = (),
        root: Path | None = None,
        date: datetime.date | None = None,
        days: int = 1,
        audio_column: str | None = None,
    ) -> "Inputs":
        last = date or datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1)
        if days < 1:
            raise UsageError("days must be 1 or more.")
        return cls(
            _locations(paths),
            _locations(manifests),
            dates.filled(storage.location(root), last) if root else None,
            tuple(last - datetime.timedelta(back) for back in range(days)),
            audio_column=audio_column,
        )

    @property
    def all_dated(self) -> bool:
        named = self.paths + self.manifests
        return bool(named) and all(map(dates.is_dated, named))

    def places(self) -> Iterator[Place]:
        root = self.root()
        for path in self._for_each_day(self.paths):
            yield Place(path, root, output=self.output, audio_column=self.audio_column)
        for manifest in self._for_each_day(self.manifests):
            # A day may have no manifest. Any other that is missing fails when it is opened.
            if (manifest in self.manifests and not self.may_be_gone) or storage.stat(manifest):
                yield Place(manifest, root, is_manifest=True)

    def root(self) -> str | None:
        """What ids are relative to. It never depends on which files there are."""
        found = [folders.fixed_folder(path) for path in self.paths]
        found += [storage.parent(dates.before_date(path)) for path in self.manifests]
        return self.given_root or ids.common_root(found)

    def day_patterns(self) -> tuple[str, ...]:
        """Regular expressions for the part of an id that says which day it is of."""
        root = self.root() if self.all_dated else None
        below = (ids.recording_id(path, root) for path in self.paths + self.manifests)
        usable = [path for path in below if not WILDCARD.search(dates.before_date(path))]
        return tuple(sorted({dates.day_pattern(path) for path in usable})) if root else ()

    def check(self) -> None:
        """Finds a typo or an unreadable manifest without listing everything."""
        named = self.paths + self.manifests
        if not named:
            raise NothingFound("Give --input or --manifest.")
        for path in filter(dates.is_dated, named):
            if not folders.exists(fixed := folders.fixed_folder(path)):
                raise NothingFound(f"{fixed}, the part of {path} before its date, does not exist.")
        for path in self.paths:
            if not (dates.is_dated(path) or WILDCARD.search(path) or folders.exists(path)):
                raise NothingFound(f"--input {path} does not exist.")
        for manifest in self.manifests:
            if not (dates.is_dated(manifest) or storage.stat(manifest)):
                raise NothingFound(f"--manifest {manifest} is not a file.")
        places = list(self.places())
        self._check_audio_column(places)
        rows = [next(_sources.read(place), None) for place in places if place.is_manifest]
        if any(rows) or any(map(dates.is_dated, named)):
            return
        if all(isinstance(item, Ignored) for place in places for item in _sources.read(place)):
            listed = ", ".join(named)
            raise NothingFound(f"Nothing matched: there are no audio or video files in {listed}.")

    def check_watchable(self) -> None:
        """An input may be empty as yet."""
        if self.manifests:
            raise UsageError("A manifest cannot be watched. Give its folder as --input.")
        for path in self.paths:
            folder = folders.fixed_folder(path) if not storage.is_remote(path) else None
            if dates.is_dated(path):
                above = storage.parent(dates.before_date(path))
                raise UsageError(f"A path with a date cannot be watched. Give --input {above}.")
            if folder and not os.path.isdir(folder):
                raise UsageError(f"--input {path} does not exist.")

    def _check_audio_column(self, places: list[Place]) -> None:
        tables = [path for path in self.paths if path.lower().endswith((".parquet", "*"))]
        if self.audio_column and not tables:
            raise UsageError("--audio_column is for Parquet files after --input.")
        for place in places:
            is_table = place.path.lower().endswith(".parquet") and not place.is_manifest
            if is_table and isinstance(first := next(_sources.read(place), None), Place):
                members.check(first)

    def _for_each_day(self, paths: tuple[str, ...]) -> list[str]:
        each = (
            [dates.filled(path, day) for day in self.days] if dates.is_dated(path) else [path]
            for path in paths
        )
        return list(dict.fromkeys(path for filled in each for path in filled))


def _locations(paths: Path | Iterable[Path]) -> tuple[str, ...]:
    return tuple(map(storage.location, [paths] if isinstance(paths, str | os.PathLike) else paths))

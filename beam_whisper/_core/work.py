"""The work item: one recording, from the listing that finds it to the record that is saved."""

import enum
from dataclasses import dataclass, replace

from beam_whisper._core import ids, storage
from beam_whisper._core.member import Member
from beam_whisper._core.settings import RecordSettings, RunSettings, Settings, at_least_as_fine
from beam_whisper._core.storage import Entry
from beam_whisper.transcript import Audio, Failure, Transcript

Span = tuple[float, float | None]  # offset and duration
WHOLE: Span = (0.0, None)


class Need(enum.Enum):
    """What a recording needs. The values are how `--plan` words it."""

    NEW = "new"
    AUDIO_CHANGED = "redone, as the audio changed"
    SETTINGS = "redone with other settings"
    ROW_CHANGED = "redone, as the manifest's row changed"
    UNSURE = "redone, as avg_logprob is low"
    DAMAGED = "redone, as the record is damaged"
    TIMES = "only finer times, with no inference"
    STAGES = "only further steps on the text, with no inference"
    FORMATS = "only formats, with no inference"
    METADATA = "only metadata, with no inference"
    MOVED = "only a new id, with no inference"
    UNSCORED = "kept, as there is no avg_logprob to judge by"

    @property
    def keeps_words(self) -> bool:
        return self in (Need.TIMES, Need.STAGES)


@dataclass(frozen=True, eq=False)
class Work:
    """A source fills in where the audio is, and the store's `plan` the rest.

    The handler takes one wherever it takes a recording.
    """

    audio: Audio
    entry: Entry | None = None  # its file, as a listing showed it
    position: int = 0  # its line, if a manifest named it
    member: Member | None = None  # its place, if it is inside an archive
    fingerprint: str = ""  # of the file's content. Empty until that has been read
    is_watched: bool = False  # it will arrive again if its file changes
    former_id: str | None = None  # that its file had until it was seen to be renamed

    run: RunSettings | None = None
    need: Need | None = None
    settings: RecordSettings | None = None  # what its record is to have
    earlier: Transcript | None = None  # the stored one, if its words stay
    earlier_settings: Settings | None = None
    cache_key: str | None = None  # by which the next run can skip it unread
    old_hash: str | None = None  # of the record that it is to replace
    old_formats: tuple[str, ...] = ()  # the files that stand beside that record

    @property
    def id(self) -> str:
        return self.audio.id or ""

    @property
    def stem(self) -> str:
        return ids.file_stem(self.id)

    @property
    def source(self) -> str:
        return ids.printable(self.audio.path or "")

    @property
    def span(self) -> Span:
        return self.audio.offset, self.audio.duration

    @property
    def needs_only_stages(self) -> bool:
        wanted, made = self.settings, self.earlier_settings
        return bool(wanted and made and at_least_as_fine(made.timestamps, wanted.timestamps))

    def with_entry(self) -> "Work":
        """The entry has no etag if the file is not to be had. Reading it will name the cause."""
        if self.entry:
            return self
        path = self.audio.path or ""
        try:
            entry = storage.stat(path)
        except Exception:
            entry = None
        return replace(self, entry=entry or Entry(path, 0, ""))

    def with_id(self, name: str) -> "Work":
        return replace(self, audio=replace(self.audio, id=name))

    def failure(self, reason: str, message: str) -> Failure:
        return Failure(self.id, self.source, reason, message, metadata=self.audio.metadata)

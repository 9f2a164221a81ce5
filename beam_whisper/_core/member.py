"""A recording inside an archive: where it lies, and its bytes once they are read."""

from dataclasses import dataclass, field
from typing import NamedTuple

from beam_whisper._core.ids import printable
from beam_whisper.transcript import Audio


class Member(NamedTuple):
    archive: str
    audio_column: str | None
    part: int  # one worker reads the members of a part, in order
    position: int

    @property
    def part_name(self) -> str:
        return f"{printable(self.archive)}#{self.part}"


@dataclass(frozen=True)
class Unpacked(Audio):
    """Its `path` is no file, but names the source and may name the coding."""

    content: bytes = field(default=b"", repr=False, kw_only=True)

"""What every kind of archive can do. Whichever it is, a failure is a `RecordingError`."""

import abc
import collections
import contextlib
import posixpath
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from beam_whisper._core.errors import RecordingError, UsageError
from beam_whisper._core.ids import printable

MAX_MEMBER_BYTES = 10**9  # a member is held in memory while it is transcribed
PART_BYTES = 2**25


class Item(NamedTuple):
    """A file or a row."""

    name: str
    position: int
    part: int
    size: int  # unpacked. For a row, the mean of its row group
    columns: dict[str, Any] | None = None  # a row's other cells. A file has none


class Archive(abc.ABC):
    @abc.abstractmethod
    def __init__(self, file: BinaryIO, audio_column: str | None) -> None: ...

    @staticmethod
    def read_ahead(size: int) -> int:
        """Few requests to a bucket, of which little is wasted at the edges of a part."""
        return min(max(size // 64, 2**16), PART_BYTES // 32)

    def named_items(self) -> Iterator[Item | RecordingError]:
        """In order of position. An error stands for a stretch whose items cannot be named."""
        uses: collections.Counter[str] = collections.Counter()
        with recording_errors():
            for item in self._items():
                if isinstance(item, Item):
                    name = _relative(item.name)
                    uses[name] += 1
                    while uses[name] > 1:  # the numbered name may be another member's, too
                        stem, suffix = posixpath.splitext(name)
                        name = f"{stem}~{uses[name]}{suffix}"
                        uses[name] += 1
                    item = item._replace(name=name)
                yield item

    def content(self, position: int) -> bytes:
        """Cheap as long as the positions rise."""
        with recording_errors():
            return self._read(position)

    @abc.abstractmethod
    def _items(self) -> Iterator[Item | RecordingError]: ...

    @abc.abstractmethod
    def _read(self, position: int) -> bytes: ...


def check_size(size: int) -> None:
    if size > MAX_MEMBER_BYTES:
        message = (
            f"It unpacks to {size:,} bytes, over the limit of {MAX_MEMBER_BYTES:,}. "
            "Give it as a file of its own."
        )
        raise RecordingError("too_large", message)


@contextlib.contextmanager
def recording_errors() -> Iterator[None]:
    try:
        yield
    except (RecordingError, UsageError):
        raise
    except Exception as error:  # each format and each compression has errors of its own
        if isinstance(error, FileNotFoundError) or (isinstance(error, OSError) and error.errno):
            raise RecordingError.from_read_error(error) from error
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise RecordingError("damaged", f"It cannot be unpacked: {cause}.") from error


def _relative(name: str) -> str:
    parts = printable(name.replace("\\", "/")).split("/")
    return "/".join("__" if part == ".." else part for part in parts if part not in ("", "."))

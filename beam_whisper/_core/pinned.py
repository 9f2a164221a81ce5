"""A file or folder as a setting names it: PATH#HASH. Records hold that, never its content."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Callable

from beam_whisper._core import storage
from beam_whisper._core.errors import UsageError

Content = Callable[[str], bytes]  # from a path, what is hashed
_PINNED = re.compile(r"(.+)#([0-9a-f]{16})", re.DOTALL)


def file(path: str) -> bytes:
    if (content := storage.read(path)) is None:
        raise UsageError(f"There is no file {path}.")
    return content


def listing(folder: str) -> bytes:
    """A JSON object with the fingerprint of each file below it, but for hidden ones."""
    prefix = storage.join(folder, "")
    found = {
        name: storage.fingerprint(entry)
        for entry in storage.walk(prefix)
        if "/." not in "/" + (name := entry.path.removeprefix(prefix))
    }
    if not found:
        raise UsageError(f"{folder} is not a folder with files in it.")
    return json.dumps(found, sort_keys=True).encode()


def pin(value: object, content: Content = file) -> str | None:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"must be a path, not {value!r}.")
    name = os.fsdecode(value)
    if not name or _PINNED.fullmatch(name):
        return name or None
    path = storage.location(name)
    return f"{path}#{_hash(_read(path, content))}"


pin_folder = functools.partial(pin, content=listing)


def read(pinned: str, content: Content = file) -> bytes:
    found = _read(path_of(pinned), content)
    if _hash(found) != hash_of(pinned):
        raise UsageError(f"{path_of(pinned)} was changed during the run. Run again.")
    return found


def path_of(pinned: str) -> str:
    return pinned.rpartition("#")[0]


def hash_of(pinned: str | None) -> str:
    return (pinned or "").rpartition("#")[2]


def _read(path: str, content: Content) -> bytes:
    try:
        return content(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error


def _hash(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()

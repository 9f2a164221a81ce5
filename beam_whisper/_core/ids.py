"""Recordings' ids, and the names of their files in the output."""

import contextlib
import hashlib
import os
import posixpath
import re

_MAX_NAME_BYTES = 250  # 255, less the longest suffix
_MAX_PATH_BYTES = 800  # an object's name may have 1,024, the output's own path included
_SPAN = re.compile(r"@[\d.]+-(?:[\d.]+|end)\Z")
_ESCAPE = re.compile(r"\\x([89a-f][0-9a-f])")
_UNFIT = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def recording_id(source: str, root: str | None) -> str:
    below = f"{root.rstrip('/')}/" if root else None
    if below and source.startswith(below):
        return printable(source.removeprefix(below))
    return printable(source.replace("://", "/", 1).lstrip("/"))


def with_span(name: str, offset: float, duration: float | None) -> str:
    end = "end" if duration is None else _number(offset + duration)
    return f"{name}@{_number(offset)}-{end}"


def root_depth(source: str, name: str) -> int | None:
    """How many folders deep the root is that gives this id. None if no root does."""
    parts, tail = recording_id(source, None).split("/"), _SPAN.sub("", name).split("/")
    return len(parts) - len(tail) if parts[-len(tail) :] == tail else None


def below_depth(source: str, depth: int) -> str:
    return "/".join(recording_id(source, None).split("/")[depth:])


def common_root(folders: list[str]) -> str | None:
    """None if they are on different filesystems or in different buckets."""
    places = {re.findall(r"^(?:[^/]+://[^/]+)?", folder)[0] for folder in folders}
    if len(places) != 1:
        return None
    [place] = places
    return place + posixpath.commonpath([folder.removeprefix(place) or "/" for folder in folders])


def file_stem(name: str) -> str:
    """The name of an id's files under transcripts/, less their suffix.

    It is the id itself, unless that could leave the folder or is more than a filesystem takes.
    """
    parts = name.split("/")
    stem = "/".join(_fit(part, _MAX_NAME_BYTES) for part in parts)
    if len(stem.encode()) <= _MAX_PATH_BYTES:
        return stem
    return f"{_clipped(stem, _MAX_PATH_BYTES - 30).rpartition('/')[0]}/~{short_hash(name)}"


def printable(path: str) -> str:
    """A file name that is not UTF-8 shows its odd bytes as escapes."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def on_disk(source: str) -> str:
    """The path to open for a source that `printable` gave. Inside an archive, escapes stay."""
    if not _ESCAPE.search(source) or "://" in source:
        return source
    path = ""
    for part in re.findall("/*[^/]+", source):
        raw = _ESCAPE.sub(lambda escape: chr(0xDC00 + int(escape[1], 16)), part)
        is_raw = not os.path.lexists(path + part) and os.path.lexists(path + raw)
        path += raw if is_raw else part
    return path


def in_latin_1(name: str) -> str:
    """The id of a file that a list calls `name`, if the disk has that name in Latin-1."""
    with contextlib.suppress(UnicodeEncodeError):
        return name.encode("cp1252").decode(errors="backslashreplace")
    return name


def short_hash(text: str | bytes) -> str:
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _fit(part: str, limit: int) -> str:
    if part not in ("", ".", "..") and not _UNFIT.search(part) and len(part.encode()) <= limit:
        return part
    return f"{_clipped(_UNFIT.sub('_', part).strip('.'), limit - 17)}~{short_hash(part)}"


def _clipped(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _number(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")

"""Writes outside the output, and keeps count for the command's last lines."""

import collections
import functools
from typing import BinaryIO

from beam_whisper._stages.stage import ModelCache
from beam_whisper._store import erase, settings
from beam_whisper._store.exports import Exported, Exports
from beam_whisper._store.output import Output
from beam_whisper._store.revision import Revision


class Destination:
    def __init__(self, output: Output) -> None:
        self._output = output
        self.exports = Exports(output)
        self.written = 0
        self.unchanged = 0
        self.refused: list[str] = []
        self.notes: collections.Counter[str] = collections.Counter()  # recordings, by remark

    def write(self, path: str, content: bytes | BinaryIO, made: Exported) -> bool:
        """Whether the file now has that content."""
        try:
            is_changed = self.exports.write(path, content, made)
        except OSError as error:
            is_theirs = isinstance(error, FileExistsError) and not error.errno
            cause = f"cannot be written: {error.strerror or error}"
            cause = "was made or edited by someone else, and is kept" if is_theirs else cause
            self.refused.append(f"{path} {cause}.")
            return False
        self.written += is_changed
        self.unchanged += not is_changed
        return True

    def close(self) -> None:
        """An erase or a redaction that ran meanwhile did not yet know of these files."""
        output = self._output
        self.exports.save()
        left = erase.enforce_in(self.exports, output)
        before, now = (
            Revision.of(o.remembered.settings) for o in (output, settings.recall(output))
        )
        if now.settings.get("redact") != before.settings.get("redact"):
            left += self.exports.redact(functools.partial(now.redacted, models=ModelCache()))
        self.refused += [f"{path} was edited, and keeps erased or redacted words." for path in left]

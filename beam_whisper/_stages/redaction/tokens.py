"""Text as the words that the rules look at."""

from typing import NamedTuple

import regex

from beam_whisper._core.strings import UNSPACED

_PART = rf"(?:[[\p{{L}}\p{{M}}_]--[{UNSPACED}]]|\d)+"
_JOINT = r"(?:[./:'’@+]|(?<=\d)[-‐‑–]|[-‐‑–](?=\d)|(?<=\d),(?=\d))"
_TOKEN = regex.compile(
    rf"\[[A-Z]+\]|[\p{{Sc}}+#@]?{_PART}(?:{_JOINT}{_PART})*%?|[\p{{Sc}}@%\p{{L}}]", regex.V1
)
_LETTER = regex.compile(r"[\p{Lu}\p{Ll}](?:\.\p{L})*")


class Token(NamedTuple):
    text: str
    word: str  # in lower case
    start: int
    end: int
    gap: str  # the punctuation between it and the next token

    @property
    def ends_sentence(self) -> bool:
        return any(sign in self.gap for sign in ".?!。？！")

    @property
    def is_letter(self) -> bool:
        """As in spelling out: B, or B.K."""
        return bool(_LETTER.fullmatch(self.text))

    @property
    def is_mark(self) -> bool:
        """What an earlier redaction left."""
        return self.text[0] == "["

    @property
    def is_capitalised(self) -> bool:
        return self.text[0].isupper()


def tokenise(text: str) -> list[Token]:
    found = list(_TOKEN.finditer(text))
    nexts = [match.start() for match in found[1:]] + [len(text)]
    return [
        Token(
            match[0],
            match[0].lower().replace("’", "'"),
            match.start(),
            match.end(),
            text[match.end() : until].strip(),
        )
        for match, until in zip(found, nexts, strict=False)
    ]

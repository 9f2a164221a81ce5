"""The words that the rules go by, from vocabulary.toml."""

import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

_WORDS = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))
LANGUAGES = frozenset(_WORDS)


class Vocabulary(NamedTuple):
    languages: tuple[str, ...]
    identifiers: frozenset[str]  # announce a number that identifies or pays
    holders: frozenset[str]  # have such a number, but also a balance or a time
    endings: frozenset[str]  # "the one ending in"
    links: frozenset[str]  # may stand between a holder and its number
    amounts: frozenset[str]  # announce an ordinary number
    labels: frozenset[str]  # come right before a short, ordinary one: "flight 1142"
    units: frozenset[str]  # follow one
    months: frozenset[str]
    zeros: frozenset[str]
    repeats: frozenset[str]
    homophones: frozenset[str]  # of digits
    fillers: frozenset[str]
    mail: frozenset[str]
    introducers: frozenset[str]  # come right before an address
    at: frozenset[str]
    dot: frozenset[str]
    signs: frozenset[str]  # the other signs of an address, as words
    common: frozenset[str]  # never part of an address or a name
    titles: frozenset[str]


@functools.cache
def vocabulary(languages: frozenset[str]) -> Vocabulary:
    """English is always among them: it is mixed into calls in any language."""
    known = tuple(sorted(languages & LANGUAGES | {"en"}))
    lists = (
        frozenset(word for language in known for word in _WORDS[language].get(name, "").split())
        for name in Vocabulary._fields[1:]
    )
    return Vocabulary(known, *lists)

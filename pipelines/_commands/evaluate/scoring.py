"""Error rates: jiwer's counts, after Whisper's normalisers."""

import collections
import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass

import jiwer
import regex

from beam_whisper._core import hub, strings
from beam_whisper._core.languages import WITHOUT_SPACES

_LOG = logging.getLogger(__name__)
_SPELLINGS = ("openai/whisper-tiny", "normalizer.json")  # the same in every Whisper


@dataclass(frozen=True)
class Errors:
    length: int = 0  # of the reference, in words or characters
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def count(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def percent(self) -> float:
        return 100 * self.count / max(self.length, 1)


def total(errors: Iterable[Errors]) -> Errors:
    return Errors(*map(sum, zip(*map(astuple, errors), strict=True)))


def by_characters(reference: str, language: str | None) -> bool:
    """By the reference's own script, since the recording's language may have been misheard."""
    letters = regex.findall(r"\p{L}", reference)
    if not letters:
        return language in WITHOUT_SPACES
    return sum(map(strings.is_unspaced, letters)) > len(letters) / 4


def compare(reference: str, text: str, language: str | None) -> Errors:
    characters = by_characters(reference, language)
    expected, got = (units(side, language, characters) for side in (reference, text))
    if not (expected and got):
        return Errors(len(expected), 0, len(expected), len(got))
    counts = jiwer.process_words(" ".join(expected), " ".join(got))
    return Errors(len(expected), counts.substitutions, counts.deletions, counts.insertions)


def compare_segments(reference: str, texts: Sequence[str], language: str | None) -> list[Errors]:
    """Aligns all the texts with the one reference, and gives each its own errors.

    Words that are missing between two texts count against both: either's audio may hold them.
    """
    characters = by_characters(reference, language)
    expected, *said = (units(side, language, characters) for side in (reference, *texts))
    owners = [number for number, words in enumerate(said) for _ in words]
    if not (expected and owners):
        return [Errors(len(expected), 0, len(expected), len(words)) for words in said]
    counts = [collections.Counter[str]() for _ in texts]
    aligned = jiwer.process_words(" ".join(expected), " ".join(itertools.chain(*said)))
    for chunk in aligned.alignments[0]:
        at = chunk.hyp_start_idx
        if chunk.type == "delete":
            for number in set(owners[max(at - 1, 0) : at + 1]):
                counts[number]["delete"] += chunk.ref_end_idx - chunk.ref_start_idx
        for number in owners[at : chunk.hyp_end_idx]:
            counts[number][chunk.type] += 1
    return [
        Errors(
            c["equal"] + c["substitute"] + c["delete"], c["substitute"], c["delete"], c["insert"]
        )
        for c in counts
    ]


def units(text: str, language: str | None, characters: bool = False) -> list[str]:
    words = _normaliser(english=language in ("en", None) and not characters)(text).split()
    return list("".join(words)) if characters else words


@functools.cache
def _normaliser(english: bool) -> Callable[[str], str]:
    from transformers.models.whisper import english_normalizer as whisper  # slow to import

    return whisper.EnglishTextNormalizer(_spellings()) if english else whisper.BasicTextNormalizer()


def _spellings() -> dict[str, str]:
    repository, name = _SPELLINGS
    try:
        path = hub.download(repository, [name]) / name
    except OSError:
        _LOG.warning("Whisper's spelling list is out of reach, so colour and color will differ.")
        return {}
    return json.loads(path.read_bytes())

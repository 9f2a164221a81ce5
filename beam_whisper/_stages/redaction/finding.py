"""Puts together what the rules and the models find."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from beam_whisper._core.settings import Settings
from beam_whisper._stages import passages
from beam_whisper._stages.editing import Editor
from beam_whisper._stages.passages import Edit, Passage, Span
from beam_whisper._stages.redaction import (
    addresses,
    answers,
    detail_model,
    emails,
    name_model,
    names,
    numbers,
    spelling,
)
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.tokens import tokenise
from beam_whisper._stages.redaction.vocabulary import Vocabulary
from beam_whisper._stages.stage import ModelCache
from beam_whisper.transcript import Segment

# In the order in which they name an overlap: a user's name goes as [EMAIL], and not as [NAME].
_MARKS = {
    "emails": "email",
    "secrets": "secret",
    "birthdates": "birthdate",
    "addresses": "address",
    "numbers": "number",
    "names": "name",
}
# These also read each voice by itself, as a number may be dictated between the other's remarks.
_RULES = {"emails": emails.find, "numbers": numbers.find}
_NEED_DETAIL_MODEL = frozenset({"addresses", "secrets"})


def editor(kinds: list[str], words: Vocabulary, settings: Settings, models: ModelCache) -> Editor:
    people = details = None
    if "names" in kinds:
        name = settings.name_model or name_model.DEFAULT
        people = models.get(("names", name), lambda: name_model.NameModel(name))
    if _NEED_DETAIL_MODEL.intersection(kinds):
        details = models.get(detail_model.NAME, detail_model.DetailModel)
    return functools.partial(_edits, kinds=kinds, words=words, people=people, details=details)


def _edits(
    segments: Sequence[Segment],
    kinds: Sequence[str],
    words: Vocabulary,
    people: name_model.NameModel | None,
    details: detail_model.DetailModel | None,
) -> Iterator[Edit]:
    dialogue = _read(segments, words, details)
    # After a question, neither voice goes on from its own last words.
    breaks = dialogue.asking_segments()
    readings = [(each, tokenise(each.text)) for each in passages.every_reading(segments, breaks)]
    for kind, mark in _MARKS.items():
        if kind in kinds:
            yield from dialogue.edits(mark)
            for passage, tokens in readings if kind in _RULES else ():
                spans = _RULES[kind](tokens, words)
                yield from _located(passage, spans, f"[{mark.upper()}]", segments)
    if people:
        sides = passages.by_channel(segments)
        found = names.find([tokenise(side.text) for side in sides], words, people)
        for side, spans in zip(sides, found, strict=True):
            yield from _located(side, spans, "[NAME]", segments)


def _read(
    segments: Sequence[Segment], words: Vocabulary, details: detail_model.DetailModel | None
) -> Dialogue:
    """Every kind is looked for, so that one that is to stay is not taken for another."""
    dialogue = Dialogue(segments)
    for span in emails.find(dialogue.tokens, words):
        dialogue.claim(dialogue.words_in(span), "email")
    addresses.claim(dialogue, words)
    answers.claim(dialogue, words)
    if details:
        details.claim(dialogue, words)
    addresses.claim_rest(dialogue, words)
    spelling.claim(dialogue, words)
    answers.claim_repeats(dialogue)
    return dialogue


def _located(
    passage: Passage, spans: Iterable[Span], mark: str, segments: Sequence[Segment]
) -> Iterator[Edit]:
    """A span that goes on in another segment leaves the punctuation at this one's end."""
    for span in spans:
        for number, start, end in passage.locate(*span):
            if own := segments[number].text[start:end].rstrip(".,?!"):
                yield Edit(number, start, start + len(own), mark)

"""Street addresses and postcodes that nothing announces. A place without a number stays."""

import itertools
from collections.abc import Sequence

import regex

from beam_whisper._stages.redaction import cues, forms
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_STREET = regex.compile("street|road|avenue|boulevard|lane|terrace|crescent|parkway|st|rd|ave|blvd")
# Everyday words too, so they count only with a capital.
_PROPER_STREET = regex.compile(
    "Drive|Way|Close|Court|Place|Square|Circle|Grove|Gardens|Hill|Park|Row|View|Walk|Mews|Trail"
    "|Highway|Plaza|Loop|Rise|Green|Crossing|Heights|Parade|Broadway|Approach|Bend|Wharf|Quay|Yard"
    "|Croft|Vale|Ridge|Pike|Path|Cove|Alley|Causeway|Esplanade|Promenade|Cottages|Villas"
)
_POSTCODE = regex.compile(
    r"\b(?:[A-Z]{1,2}\d[A-Z\d]?[ ,-]*\d ?[A-Z]{2}|[A-Z]\d[A-Z][ -]?\d[A-Z]\d"
    r"|(?i:p\.? ?o\.? box) \d[\d-]*)\b"
)
_FLATS = frozenset({"apartment", "apt", "flat", "suite", "unit"})
_UNITS = _FLATS | {"floor", "building", "number", "zip", "code", "postcode"}
_ORDINAL = regex.compile(r".+(?:st|nd|rd|th)")
_BEFORE_A_PLACE = frozenset({"at", "to", "from", "outside"})
_HOUSE = regex.compile(r"(?!(?:19|20)\d\d$|\d+00$)\d{1,5}[a-d]?")  # no year, and no round number
_OF_A_TIME = regex.compile(r".|\w+days?|eastern|central|pacific|mountain|atlantic|standard|time")
_NAME_WORDS = 4


def claim(dialogue: Dialogue, words: Vocabulary) -> None:
    tokens = dialogue.tokens
    for match in _POSTCODE.finditer(dialogue.text):
        dialogue.claim(dialogue.words_in(match.span()), "address")
    for at, token in enumerate(tokens):
        if is_street(token) and (first := _house_number(at, tokens, words)) is not None:
            first -= 2 * (first > 1 and tokens[first - 2].word in _FLATS)  # "flat 7C, 3 Ash Road"
            dialogue.claim(range(first, at + 1), "address")
        if at and tokens[at - 1].word in _BEFORE_A_PLACE:
            dialogue.claim(_numbered_place(at, tokens, words), "address")


def claim_towns(dialogue: Dialogue, words: Vocabulary) -> None:
    """The flat, the town and the postcode that follow a street."""
    tokens = dialogue.tokens
    for at, token in enumerate(tokens[1:], 1):
        last, place = tokens[at - 1], at + (token.word == "in" and at + 1 < len(tokens))
        is_open = not last.ends_sentence or (len(last.word) <= 3 and _STREET.fullmatch(last.word))
        is_same_voice = dialogue.voices[at - 1] == dialogue.voices[place]
        if (
            dialogue.kinds[at - 1] == "address"
            and is_open
            and is_same_voice
            and _goes_on(place, tokens, words)
        ):
            dialogue.claim(range(at, place + 1), "address")


def claim_streets_again(dialogue: Dialogue) -> None:
    """A street of a known address, where it is named without the number."""
    tokens, kinds = dialogue.tokens, dialogue.kinds
    known = {token.word for token, kind in zip(tokens, kinds, strict=True) if kind == "address"}
    for at, (name, street) in enumerate(itertools.pairwise(tokens)):
        if name.is_capitalised and name.word in known - cues.CHAT and is_street(street):
            dialogue.claim((at, at + 1), "address")


def is_street(token: Token) -> bool:
    return bool(_STREET.fullmatch(token.word) or _PROPER_STREET.fullmatch(token.text))


def _numbered_place(first: int, tokens: Sequence[Token], words: Vocabulary) -> range:
    """A number and a name that no word marks as a street's: "to 118 Kingsway"."""
    name, street, *_ = *(token.word for token in tokens[first + 1 : first + 3]), "", ""
    is_name = name not in words.common | words.units and f"{name}s" not in words.units
    if is_name and _PROPER_STREET.fullmatch(street.title()):  # in lower case: "at six elm walk"
        return range(first, first + 3) if forms.is_numeral(tokens[first], words) else range(0)
    if not _HOUSE.fullmatch(tokens[first].word):
        return range(0)
    stop = first + 1
    while stop < len(tokens) and not tokens[stop - 1].gap and _is_place_name(tokens[stop], words):
        stop += 1
    is_noun = stop == len(tokens) or tokens[stop - 1].gap or tokens[stop].word in words.common
    return range(first, stop) if stop - first > (1 if is_noun else 2) else range(0)


def _is_place_name(token: Token, words: Vocabulary) -> bool:
    is_other = token.word in words.units or token.word in cues.CHAT or forms.is_month(token, words)
    return token.text.istitle() and not (is_other or _OF_A_TIME.fullmatch(token.word))


def _house_number(street: int, tokens: Sequence[Token], words: Vocabulary) -> int | None:
    found = None
    for at in range(street - 1, max(street - _NAME_WORDS - 3, -1), -1):
        token = tokens[at]
        if (token.ends_sentence and len(token.word) > 2) or (
            found is not None and token.gap == ","
        ):
            break
        if forms.is_numeral(token, words) and not forms.is_price_or_time(token):
            found = at if at < street - 1 or tokens[street].word == "broadway" else None
            continue
        has_number = found is not None and not _ORDINAL.fullmatch(tokens[found].word)  # "57th"
        if (
            has_number
            or token.word in words.common | words.units
            or token.gap not in ("", "-", ".")
        ):
            break
    return found


def _goes_on(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    token, following = tokens[at], tokens[at + 1 : at + 2]
    if token.word in cues.CHAT or forms.is_price_or_time(token) or forms.is_month(token, words):
        return False
    if forms.is_numeral(token, words):
        is_year = tokens[at - 1].word == "in"
        return not is_year and bool(
            token.gap or not following or following[0].word not in words.units
        )
    return token.is_capitalised or token.word in _UNITS

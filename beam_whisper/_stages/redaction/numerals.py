"""The numbers in a text, written as digits or as words, and which of them run together."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex
import text_to_num

from beam_whisper._stages.redaction import cues
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_YEAR = r"(?:1[5-9]|20)\d\d"
_DAY = r"[0-3]?\d"
# Forms that Whisper gives to what it took for something else than a string of digits.
_FORMATTED = regex.compile(
    rf"""\d{{1,3}}(?:,\d{{3}})+(?:\.\d\d?)? | \d\d?(?:\.\d{{3}}){{1,2}}(?:,\d\d?)? | \d{{3}}\.\d00
    | \d+[.,]\d\d? | 0\.\d+ | {_YEAR}(?:[-–/](?:{_YEAR}|\d\d))? | [1-9]\d*0[-–]\d+0
    | [1-9]\d{{0,3}}00 | [1-9]\d*000
    | {_DAY}[-./]{_DAY}[-./]{_YEAR} | {_YEAR}-[01]\d-[0-3]\d | {_DAY}/{_DAY}/\d\d""",
    regex.VERBOSE,
)
_MEASURE = regex.compile(
    r"""\p{Sc}[\d,]{1,13}(?:\.\d+)?\p{L}* | .*% | \d\d?:\d\d(?::\d\d)?\p{L}* | \d+-\p{Ll}{3,}
    | [\d.,]{1,7}(?:st|nd|rd|th|'?s|k|[ap]\.?m|[kmc][gml]|[kmg]b|p)""",
    regex.VERBOSE,
)
_AFTER_OH = cues.CHAT - {"oh", "a", "to", "for"}  # which make it an exclamation, and no zero
_NEVER_A_MEASURE = frozenset({"digits", "pin", "cvv", "passcode", "code", "number", "social"})


class Numeral(NamedTuple):
    first: int  # token
    stop: int
    digits: str
    is_formatted: bool  # as an amount, a year or a date is


Run = Sequence[Numeral]


class _Word(text_to_num.Token):
    def __init__(self, token: Token, words: Vocabulary) -> None:
        self._token = token
        self._is_zero = token.word in words.zeros

    def text(self) -> str:
        return "?" if self._is_zero else self._token.word

    def nt_separated(self, previous: "_Word") -> bool:
        return previous._token.gap not in ("", "-")


def runs(tokens: Sequence[Token], words: Vocabulary) -> list[list[Numeral]]:
    """Numerals with no other word between them. Plain prices, times and dates are left out."""
    found: list[list[Numeral]] = []
    for numeral in _numerals(tokens, words):
        if found and _follows(found[-1][-1], numeral, tokens, words):
            found[-1].append(numeral)
        else:
            found.append([numeral])
    return found


def digits_of(run: Run) -> str:
    return "".join(numeral.digits for numeral in run)


def _numerals(tokens: Sequence[Token], words: Vocabulary) -> Iterator[Numeral]:
    spelled = {}
    stream = [_Word(token, words) for token in tokens]
    for language in words.languages:
        for number in text_to_num.find_numbers(stream, language, 0):
            if not number.is_ordinal:
                spelled[number.start] = number.end, number.text
    stop = 0
    for at, token in enumerate(tokens):
        if at < stop or _is_measure(at, tokens) or _is_day(at, tokens, words):
            continue
        if token.text == "Oh" and any(each.word in _AFTER_OH for each in tokens[at + 1 : at + 2]):
            continue
        stop, text = spelled.get(at, (at + 1, "0" if token.word in words.zeros else token.word))
        if stop == at + 1 and token.word in words.units:  # "17 billion"
            continue
        digits = "".join(str(unicodedata.decimal(sign)) for sign in text if sign.isdecimal())
        if digits and at and tokens[at - 1].word in words.repeats:
            yield Numeral(at - 1, stop, digits[0] + digits, False)
        elif digits:
            is_amount = at in spelled and len(text.lstrip("0")) > 2  # "two hundred and six"
            yield Numeral(at, stop, digits, is_amount or bool(_FORMATTED.fullmatch(text)))


def _is_measure(at: int, tokens: Sequence[Token]) -> bool:
    """After talk of prices, Whisper puts a currency sign on "the last four digits" too."""
    before = {token.word for token in tokens[max(at - 2, 0) : at] if not token.ends_sentence}
    is_key = any(token.word in ("sign", "key") for token in tokens[at + 1 : at + 2])  # "£4821 sign"
    is_ending = regex.fullmatch(r"\p{Sc}\d{4}", tokens[at].word) and before & {"ends", "ending"}
    if is_key or is_ending or regex.fullmatch(r"\p{Sc}\d{7,}", tokens[at].word):
        return False
    return bool(_MEASURE.fullmatch(tokens[at].word)) and before.isdisjoint(_NEVER_A_MEASURE)


def _is_day(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    after_month = at and tokens[at - 1].word in words.months and not tokens[at - 1].gap
    return bool(after_month and regex.fullmatch(_DAY, tokens[at].word))


def _follows(last: Numeral, new: Numeral, tokens: Sequence[Token], words: Vocabulary) -> bool:
    between = tokens[last.stop : new.first]
    if len(between) == 1 and between[0].word in words.homophones:  # "five to seven one"
        return len(last.digits) == len(new.digits) == 1
    return len(between) <= 4 and all(is_code_letter(token, words) for token in between)


def is_code_letter(token: Token, words: Vocabulary) -> bool:
    """One of the letters in a reference or an IBAN."""
    is_short = token.is_letter or len(token.text) <= 5
    is_word = token.word in words.identifiers or token.word in ("i", "ok")
    return token.word in words.repeats or (is_short and token.text.isupper() and not is_word)

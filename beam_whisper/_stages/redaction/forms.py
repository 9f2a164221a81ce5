"""What a word looks like: part of a number, of a date, or of something spelled out."""

import regex
import text_to_num

from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

ALPHABET = regex.compile(
    "al(?:ph|f)a|bravo|charl(?:ie|ey)|delta|echo|fox(?:trot)?|trot|golf|hotel|india|juliett?e?|kilo"
    "|lima|mike|november|oscar|papa|quebec|romeo|sierra|tango|uniform|victor|whiske?y|x-?ray|ray"
    "|yankee|zulu|niner|zed"
)
CLOCK = regex.compile(r"[12]?\d\.[0-5]\d")  # as Whisper often writes a time, but also an expiry
_SHORT_MONTH = regex.compile("jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec")
_PRICE_OR_TIME = regex.compile(r"\p{Sc}(?!\d{7}).*|.*%|\d\d?:\d\d.*")  # "$77104492" is no price
_OF_A_TIME = regex.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)days?|tomorrow|tonight|noon|[ap]\.?m"
    r"|eastern|central|pacific|mountain|atlantic|standard|time"
)


class _Alone(text_to_num.Token):
    def __init__(self, word: str) -> None:
        self._word = word

    def text(self) -> str:
        return self._word


def is_numeral(token: Token, words: Vocabulary) -> bool:
    """In digits or as a word, and ordinals too."""
    return any(map(str.isdecimal, token.word)) or any(
        text_to_num.find_numbers([_Alone(token.word)], language, 0) for language in words.languages
    )


def is_price_or_time(token: Token) -> bool:
    return bool(_PRICE_OR_TIME.fullmatch(token.word))


def is_of_a_time(token: Token) -> bool:
    """A day of the week, or a time zone."""
    return bool(_OF_A_TIME.fullmatch(token.word))


def is_plural(word: str, words: Vocabulary) -> bool:
    """Of things that can be counted."""
    is_other = word in words.common or word in words.identifiers or word.endswith(("'s", "ss"))
    return len(word) > 3 and word.endswith("s") and not is_other


def is_month(token: Token, words: Vocabulary) -> bool:
    is_verb = token.text == "may"
    return not is_verb and (token.word in words.months or bool(_SHORT_MONTH.fullmatch(token.word)))


def is_spelled(token: Token) -> bool:
    """A letter, a few capitals, or a word of the NATO alphabet."""
    is_capitals = (
        token.text.isupper() and len(token.text) <= 5 and token.word not in ("ok", "pin", "id")
    )
    is_letters = (token.is_letter or is_capitals) and token.text not in ("a", "I")
    return not token.is_mark and (is_letters or bool(ALPHABET.fullmatch(token.word)))

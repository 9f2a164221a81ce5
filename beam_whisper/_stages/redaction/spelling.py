"""What is spelled out: "T as in table", "Tango 8 Whiskey" or "T-R-A-S-K"."""

import collections
from collections.abc import Iterator, Sequence

from beam_whisper._stages.redaction import forms
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_AS_IN = (["as", "in"], ["is", "in"], ["as", "an"], ["as", "and"], ["like", "in"], ["as", "for"])
_FOR = frozenset({"for", "like", "as", "wie", "de", "comme", "come", "van"})
_JOINTS = frozenset(
    {"and", "then", "um", "uh", "a", "i", "oh", "double", "dash", "hyphen", "capital"}
)
_ORDINALS = frozenset({"first", "second", "third"})
_NEAR = 4  # words after a detail, within which a spelling is of that detail


def claim(dialogue: Dialogue, words: Vocabulary) -> None:
    """A spelling has the kind of the detail beside it. With none, it is a name or a number."""
    for chain, parts in _chains(dialogue.tokens, words):
        named, letters, digits = parts["alphabet"], parts["letter"], parts["digit"]
        near = dialogue.kinds[max(chain.start - _NEAR, 0) : chain.stop + 1]
        known = next(filter(None, dialogue.kinds[chain.start : chain.stop] + near[::-1]), "")
        is_plain = parts["example"] or parts["loose"] > 1 or named > 2 or letters > 3
        is_code = named > 1 and digits + letters > 0
        if is_plain or is_code or (known and (named > 1 or parts["loose"])):
            is_known = known and not (digits and known == "name")
            dialogue.claim(chain, known if is_known else "number" if digits else "name")


def example_size(at: int, tokens: Sequence[Token]) -> int:
    """How many words from here on give a letter by an example, as "B for boy" does."""
    following = [token.word for token in tokens[at + 1 : at + 4]]
    is_letter = tokens[at].is_letter or tokens[at].is_mark
    if len(following) == 3 and following[:2] in _AS_IN:
        is_fitting = following[2][0] == tokens[at].word[0]
        return 4 if following[:2] == _AS_IN[0] or (is_letter and is_fitting) else 0
    is_short = len(following) > 1 and following[0] in _FOR and tokens[at].is_letter
    return 3 if is_short and following[1][0] == tokens[at].word[0] else 0


def _chains(
    tokens: Sequence[Token], words: Vocabulary
) -> Iterator[tuple[range, collections.Counter[str]]]:
    """Parts in a row, counted by their sort. One word between two may be a part misheard."""
    first = stop = at = 0
    parts: collections.Counter[str] = collections.Counter()
    while at < len(tokens):
        sort, size = _part(at, tokens, words)
        if sort:
            between = [token for token in tokens[stop:at] if token.word not in _JOINTS]
            is_inside = parts.keys() - {"digit"} and sort != "digit" and len(between) == 1
            is_misheard = is_inside and between[0].word not in words.common
            ends_it = at and tokens[at - 1].ends_sentence and sort == "digit" and parts["example"]
            if not parts or at - stop > 2 or ends_it or (between and not is_misheard):
                if parts:
                    yield range(first, stop), parts
                first, parts = at, collections.Counter()
            parts[sort] += 1
            stop = at + size
        at += size
    if parts:
        yield range(first, stop), parts


def _part(at: int, tokens: Sequence[Token], words: Vocabulary) -> tuple[str, int]:
    """Whisper often writes the letter before "as in" as a word: that is a loose example."""
    token = tokens[at]
    if size := example_size(at, tokens):
        is_clear = token.is_letter and tokens[at + size - 1].word[0] == token.word[0]
        return "example" if is_clear else "loose", size
    if forms.ALPHABET.fullmatch(token.word):
        return "alphabet", 1
    if forms.is_spelled(token) and token.is_letter:
        return "letter", 1
    is_digit = forms.is_numeral(token, words) and not forms.is_price_or_time(token)
    return "digit" if is_digit and token.word not in _ORDINALS else "", 1

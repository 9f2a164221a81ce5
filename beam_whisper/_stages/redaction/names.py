"""People's names: what a model finds, what a title or an introduction announces, and repeats."""

import itertools
from collections.abc import Iterator, Sequence

import regex

from beam_whisper._stages.passages import Span
from beam_whisper._stages.redaction.name_model import NameModel
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

# The odds that a word needs: to go everywhere, by itself, with a capital, and after a hint too.
_SURE, _POSSIBLE, _CAPITALISED, _HINTED = 0.5, 0.1, 0.02, 0.001
_HINT = regex.compile(
    r"\b(?:this is|i'm|i am|(?:spoke|speak|talk|through)\w* (?:to|with)|ask for|hi|hello|thanks)$"
)
# The model takes these for names where they stand alone, as in "Mother's maiden name?".
_NO_NAMES = frozenset({"mother", "father", "mum", "mom", "dad", "yes", "yeah", "okay"})
_SPELLED_LETTERS = 3
_SPELLED_WITHIN = 8  # words


def find(
    passages: Sequence[Sequence[Token]], words: Vocabulary, model: NameModel
) -> list[list[Span]]:
    """A name that is sure in one place goes from every other too."""
    odds = [model.odds(tokens) for tokens in passages]
    known = {
        _stem(token)
        for tokens, own in zip(passages, odds, strict=True)
        for at, token in enumerate(tokens)
        if _may_be_name(token, words) and (own[at] >= _SURE or _is_announced(at, tokens, words))
    }
    return [
        list(_spans(tokens, _marks(tokens, own, known, words)))
        for tokens, own in zip(passages, odds, strict=True)
    ]


def _marks(
    tokens: Sequence[Token], odds: Sequence[float], known: set[str], words: Vocabulary
) -> list[bool]:
    marks = []
    for at, token in enumerate(tokens):
        is_repeat = token.is_capitalised and len(token.word) > 1 and _stem(token) in known
        is_likely = (
            odds[at] >= _least_odds(at, tokens) or is_repeat or _is_announced(at, tokens, words)
        )
        is_sure = odds[at] >= _SURE and token.is_capitalised  # Will, and An
        is_word = token.word[0].isalpha() and _stem(token) not in words.titles | _NO_NAMES
        marks.append(is_word and (is_sure or (is_likely and _may_be_name(token, words))))
    for at, token in enumerate(tokens[1:], 1):  # the rest of a name
        if marks[at - 1] and tokens[at - 1].gap in ("", "-") and _may_be_name(token, words):
            marks[at] |= token.is_capitalised and "'" not in tokens[at - 1].word[-2:]
    for at, token in enumerate(tokens[:-1]):  # and its start
        marks[at] |= (
            marks[at + 1]
            and not token.gap
            and odds[at] >= _HINTED
            and token.is_capitalised
            and _may_be_name(token, words)
        )
    for at, token in enumerate(tokens[3:], 3):  # "Smyth with a Y"
        is_hint = tokens[at - 2].word == "with" and tokens[at - 1].word in ("a", "an", "two")
        marks[at] |= marks[at - 3] and is_hint and token.is_letter
    for is_letter, group in itertools.groupby(range(len(tokens)), lambda at: tokens[at].is_letter):
        letters = list(group)
        near = range(max(letters[0] - _SPELLED_WITHIN, 0), letters[-1] + 1)
        is_spelling = is_letter and sum(len(tokens[at].word) for at in letters) >= _SPELLED_LETTERS
        if is_spelling and any(marks[at] or tokens[at].word.endswith("name") for at in near):
            marks[letters[0] : letters[-1] + 1] = [True] * len(letters)
    return marks


def _least_odds(at: int, tokens: Sequence[Token]) -> float:
    """Whisper itself took a word for a name if it gave it a capital inside a sentence."""
    before = tokens[max(at - 2, 0) : at]
    if not (before and tokens[at].is_capitalised) or before[-1].ends_sentence:
        return _POSSIBLE
    return _HINTED if _HINT.search(" ".join(token.word for token in before)) else _CAPITALISED


def _is_announced(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    """Whisper sometimes writes a whole window in lower case, where the model is weak."""
    before = [token.word for token in tokens[max(at - 4, 0) : at]]
    if (
        before
        and before[-1] in words.titles
        and (tokens[at].is_capitalised or before[-1] in ("mr", "mrs", "mister"))
    ):
        return not tokens[at - 1].gap or (tokens[at - 1].gap == "." and len(before[-1]) <= 4)
    if before[-2:] in (["name", "is"], ["surname", "is"]) or before[-1:] == ["name's"]:
        return tokens[at].is_capitalised or "my" in before
    is_surname = before[:3] == ["my", "name", "is"] and len(before) == 4
    return is_surname and not tokens[at - 1].gap and not tokens[at - 1].is_capitalised


def _may_be_name(token: Token, words: Vocabulary) -> bool:
    return token.word[0].isalpha() and not (
        token.word in words.common or token.word in words.titles
    )


def _stem(token: Token) -> str:
    return token.word.removesuffix("'s")


def _spans(tokens: Sequence[Token], marks: Sequence[bool]) -> Iterator[Span]:
    start = None
    for at, token in enumerate(tokens):
        if marks[at]:
            start = token.start if start is None else start
            is_joined = token.gap in ("", "-") or token.is_letter
            if not (is_joined and any(marks[at + 1 : at + 2])):
                yield start, token.end - (len(token.word) - len(_stem(token)))
                start = None

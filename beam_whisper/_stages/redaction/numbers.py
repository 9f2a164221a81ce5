"""Numbers that identify or pay, told from ordinary ones by their length and the words around them.

No checksum or format is asked for: Whisper regroups digits, and gets some wrong.
"""

import itertools
from collections.abc import Iterator, Sequence

import regex

from beam_whisper._stages.passages import Span
from beam_whisper._stages.redaction import cues, forms, numerals
from beam_whisper._stages.redaction.numerals import Run, digits_of, is_code_letter
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_ANNOUNCED_WITHIN = 14  # words: a question, and the start of its answer
_BEFORE_A_YEAR = frozenset({"in", "from", "of", "by", "before", "after", "en", "im", "nel"})
_CARDS = frozenset({"card", "visa", "mastercard", "amex", "account", "phone", "one"})
_BEFORE_A_TIME = frozenset({"at", "by", "until", "till", "after", "before"})
_TIME = regex.compile(r"(?:[1-9]|1[0-2])[0-5][05]")
_DATE = regex.compile(r"[0-3]?\d/[0-3]?\d|[0-3]?\d([-./])[0-3]?\d\1(?:19|20)\d\d")
_EMERGENCIES = frozenset({"911", "999", "112", "111", "000"})
_CALLS = frozenset({"call", "called", "dial", "dialed", "dialled", "ring", "rang"})
_SHORT, _LONG, _VERY_LONG = 3, 5, 9  # digits: a CVV, more than a year, a phone number
_PHONE = 7  # digits, without the area's
_INTERRUPTION = 10  # words
_BANK_LETTERS = 4


def find(tokens: Sequence[Token], words: Vocabulary) -> list[Span]:
    rules = _Rules(tokens, words)
    runs = [part for run in numerals.runs(tokens, words) for part in rules.without_amount(run)]
    chosen = {at for at, run in enumerate(runs) if rules.identifies(run)}
    pairs = list(itertools.pairwise(range(len(runs))))
    for left, right in pairs:
        if rules.are_halves(runs[left], runs[right]) or rules.are_iban(runs[left], runs[right]):
            chosen |= {left, right}
    for known, other in [*pairs, *(pair[::-1] for pair in reversed(pairs))]:
        if known in chosen and rules.continues(runs[known], runs[other]):
            chosen.add(other)
    known_digits = " ".join(digits_of(runs[at]) for at in chosen)
    chosen |= {at for at, run in enumerate(runs) if rules.reads_back(run, known_digits)}
    return list(rules.spans([runs[at] for at in sorted(chosen)]))


class _Rules:
    def __init__(self, tokens: Sequence[Token], words: Vocabulary) -> None:
        self.tokens = tokens
        self.words = words

    def is_announced(self, run: Run) -> bool:
        """As by "my PIN is", "call me on" or "and the code on the back?"."""
        before, words = self._before(run, _ANNOUNCED_WITHIN), self.words
        is_year = run[0].is_formatted and bool(_BEFORE_A_YEAR.intersection(before[:1]))
        named = next((word for word in before if word not in words.links), "")
        if named in words.identifiers:
            return not (is_year or self._is_when(run))
        if self.is_quantity(run):
            return False
        if named in words.endings:  # a contract ends in a year too
            return not is_year or any(w in words.identifiers or w in _CARDS for w in before[:6])
        if named in words.holders:
            is_amount = run[0].is_formatted and len(digits_of(run)) < 6
            return not (is_amount or words.amounts.intersection(before[:7]))
        if is_year:
            return False
        # A year or a round amount needs its announcement nearer.
        for at, word in enumerate(before[:7] if all(n.is_formatted for n in run) else before):
            if word in words.amounts or self._ends_number(run[0].first - at - 1):
                return False
            if word in words.identifiers and not (at and before[at - 1] == "of"):
                return True
        if before[:1] == ["is"] and "my" in before[:4] and len(digits_of(run)) > 3:
            return not run[0].is_formatted
        stop = run[-1].stop
        after = [token.word for token in self.tokens[stop : stop + 4]]
        return self._after(run) == "is" and bool(words.identifiers.intersection(after))

    def is_quantity(self, run: Run) -> bool:
        """An amount, a time, a date, or the number of something public such as a flight."""
        words, after = self.words, self._after(run)
        last, second_last, *_ = *self._before(run, 2), "", ""
        is_counted = forms.is_plural(after, words)
        is_dated = last in words.months or (second_last in words.months and last[0].isdigit())
        has_article = last == "a" == self.tokens[run[0].first - 1].text and bool(after)
        is_labelled = (last in words.labels or has_article) and len(digits_of(run)) <= 4
        is_said_so = is_counted or is_dated or self._is_when(run) or is_labelled
        is_said_so |= (
            last in ("is", "was")
            and second_last in words.amounts
            and len(digits_of(run)) <= _LONG
            and (words.holders | words.identifiers).isdisjoint(self._before(run, 7))
        )
        is_said_so |= last in words.amounts or (after == "of" and len(digits_of(run)) <= 4)
        return self.has_unit(run) or (len(run) <= 2 and is_said_so)

    def has_unit(self, run: Run) -> bool:
        after = [token.word for token in self.tokens[run[-1].stop : run[-1].stop + 2]]
        is_rate = self._after(run) == "a" and after[-1] in ("day", "week", "month", "year")
        return is_rate or self._after(run) in self.words.units

    def runs_on(self, run: Run) -> bool:
        """Whether a word follows it with no punctuation between."""
        return run[-1].stop < len(self.tokens) and self.tokens[run[-1].stop - 1].gap in ("", "-")

    def between(self, left: Run, right: Run) -> list[str]:
        return [token.word for token in self.tokens[left[-1].stop : right[0].first]]

    def _is_when(self, run: Run) -> bool:
        """As in "at 10.45" and "on 11/4"."""
        before, written = self._before(run, 1), self.tokens[run[0].first].text
        if before == ["on"]:
            return len(run) == 1 and bool(_DATE.fullmatch(written))
        is_time = forms.CLOCK.fullmatch(written) or _TIME.fullmatch(digits_of(run))
        return len(run) <= 2 and bool(is_time and _BEFORE_A_TIME.intersection(before))

    def _ends_number(self, at: int) -> bool:
        """A long one, and its sentence. What announced that number announces no more."""
        token, following = self.tokens[at : at + 2]
        is_long = token.is_mark or sum(map(str.isdecimal, token.word)) > _SHORT
        return is_long and token.ends_sentence and following.word.replace("'", "").isalpha()

    def _after(self, run: Run) -> str:
        return self.tokens[run[-1].stop].word if self.runs_on(run) else ""

    def _before(self, run: Run, count: int) -> list[str]:
        """The nearest first."""
        first = run[0].first
        return [token.word for token in reversed(self.tokens[max(first - count, 0) : first])]

    def without_amount(self, run: Run) -> list[Run]:
        """In "ending 4417, 25 dollars" only the last numeral is the price."""
        for at in range(len(run) - 1, 0, -1) if self.has_unit(run) else ():
            is_dictated = len(run[at].digits) == len(run[at - 1].digits) == 1
            if is_dictated:
                break
            is_apart = self.tokens[run[at].first - 1].gap not in ("", "-")
            if is_apart or (len(digits_of(run[:at])) >= _PHONE and len(run[at].digits) <= _SHORT):
                return [run[:at], run[at:]]
        return [run]

    def identifies(self, run: Run) -> bool:
        size = len(digits_of(run))
        said = self.tokens[run[0].first : run[-1].stop]
        is_misheard = len(run) == size < len(said) or any(
            regex.search(r"\p{L}-?\d|\d-?\p{L}", t.word) for t in said
        )
        phrase = " ".join([*self._before(run, 1), *(token.word for token in said)])
        if size + is_misheard < _SHORT or cues.RANGE.fullmatch(phrase):
            return False
        if digits_of(run) in _EMERGENCIES and _CALLS.intersection(self._before(run, 1)):
            return False
        if self.has_unit(run) and size < 12:
            return self.is_no_amount(run)
        if self.is_announced(run):
            return True
        if size >= _VERY_LONG and not all(numeral.is_formatted for numeral in run):
            return True
        if self.is_quantity(run):
            return False
        if all(numeral.is_formatted for numeral in run):
            least = _VERY_LONG if self.words.amounts.intersection(self._before(run, 7)) else _PHONE
            is_whole = regex.fullmatch(r"\d+(?:[.,]\d{3})+", said[0].word)  # no date, and no price
            least = least if is_whole else _VERY_LONG
            return any(len(n.digits) >= least and not n.digits.endswith("00") for n in run)
        written = self.tokens[run[0].first].text
        is_dictated = len(run) == size or written.count("-") == size - 1 or written[0] == "0"
        return size >= _LONG or (is_dictated and size > _SHORT)

    def is_no_amount(self, run: Run) -> bool:
        """Whether it identifies despite the unit after it, as in "my PIN is 4821 pound sign"."""
        before, words = self._before(run, 7), self.words
        named = next((word for word in before if word not in words.links), "")
        is_formatted, size = all(numeral.is_formatted for numeral in run), len(digits_of(run))
        after = [token.word for token in self.tokens[run[-1].stop : run[-1].stop + 2]]
        if after in (["pound", "sign"], ["pound", "key"], ["am", "i"]):
            return size > _SHORT or named in words.identifiers
        if named in words.identifiers:
            return not (is_formatted and named.startswith("number") and size < _PHONE)
        if is_formatted or words.amounts.intersection(before):
            return False
        return size >= (_LONG if named in words.holders else _PHONE)

    def are_halves(self, left: Run, right: Run) -> bool:
        """Two parts of one number with a hesitation between, each too short to tell by itself."""
        sizes = len(digits_of(left)), len(digits_of(right))
        between = self.between(left, right)
        return (
            min(sizes) >= _SHORT
            and sum(sizes) >= 7
            and not any(self.is_quantity(run) or run[0].is_formatted for run in (left, right))
            and len(between) <= _INTERRUPTION
            and any(word in self.words.fillers - {"and", "on", "is", "it"} for word in between)
        )

    def are_iban(self, left: Run, right: Run) -> bool:
        """Whisper makes words of the bank's letters, between the country and the account."""
        has_country = regex.fullmatch(r"[A-Z]{2}\d\d", self.tokens[left[0].first].text)
        is_near = len(left) == 1 and len(self.between(left, right)) <= _BANK_LETTERS
        return bool(has_country) and is_near and len(digits_of(right)) >= _VERY_LONG

    def continues(self, known: Run, other: Run) -> bool:
        """Whether `other`, just before or after a number that goes, is more of it."""
        between = self.between(*sorted([known, other], key=lambda run: run[0].first))
        if len(between) > _INTERRUPTION or self.has_unit(other):
            return False
        size, words = len(digits_of(other)), self.words
        if between and size <= _SHORT and self.is_quantity(other):
            return False
        if all(word in words.fillers or word in words.homophones for word in between):
            if self._before(other, 1) in (["new"], ["old"], ["that"], ["the"]) and size == 1:
                return False  # "a new one"
            is_digit = not self.tokens[other[0].first].word.isalpha()
            return size > 1 or is_digit or not self.runs_on(other)
        if self.is_quantity(other):
            return False
        return (size >= _SHORT and not other[0].is_formatted) or (size > 1 and len(between) == 1)

    def reads_back(self, run: Run, known_digits: str) -> bool:
        digits = digits_of(run)
        return len(digits) >= _SHORT and digits in known_digits and not self.is_quantity(run)

    def spans(self, runs: Sequence[Run]) -> Iterator[Span]:
        """With the letters of a code, and the words inside a number that are digits misheard."""
        tokens, words = self.tokens, self.words
        for run, following in itertools.zip_longest(runs, runs[1:]):
            first, stop = run[0].first, run[-1].stop
            if self._before(run, 2) in (["for", "is"], ["for", "was"]):  # a misheard 4
                first -= 1
            while first and is_code_letter(tokens[first - 1], words):
                first -= 1
            while self.runs_on(run) and stop < len(tokens) and is_code_letter(tokens[stop], words):
                stop += 1
            between = self.between(run, following) if following else []
            are_digits = set(between) <= words.homophones | words.repeats | words.signs
            if between and (are_digits or self.are_iban(run, following)):
                stop = following[0].stop
            start = tokens[first].start
            in_brackets = any(token.gap.startswith(")") for token in tokens[first : stop - 1])
            yield start - bool(in_brackets and start), tokens[stop - 1].end

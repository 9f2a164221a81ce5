"""Which words of a sentence are a value, such as a date or a password, and which are talk."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import regex

from beam_whisper._stages.redaction import cues, forms, spelling
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.vocabulary import Vocabulary

OF_FIGURES = ("number", "birthdate")
SHORT = 4  # words
_INSIDE = frozenset("of the on in and de del dash slash a i to for um uh er sorry".split())  # noqa: SIM905
_CONJUNCTIONS = frozenset({"and", "but", "because", "so", "if", "which", "since", "when"})
_EVERYDAY = frozenset({"one", "second", "first", "oh", "o", "double"})
_HEDGES = frozenset({"maybe", "probably", "think", "believe", "guess", "er", "alright"})
_IN_A_VALUE = frozenset(
    "apartment flat suite unit floor number street road avenue lane zip code capital lowercase "  # noqa: SIM905
    "uppercase lower upper case letter word space spaces sign mark exclamation double triple "
    "com net org co".split()
)
_OF_A_TIME = frozenset({"until", "till", "since", "before", "after", "by"})
_HEARD_FOR_A_DIGIT = frozenset({"for", "to", "too", "ate"})
_CORRECTS = regex.compile(
    r"(?:(?:no|not|sorry|i mean|actually|but|or|it's|it is|wait|the) ?)+"
    r"|but (?:\S+ ){1,2}(?:says|ha(?:ve|s)|got|put)(?: the)?"
)
_HOW_MANY = regex.compile(r"\d\d?(?:,\d{3})?")
_AGE = regex.compile(r"(?:i'm|s?he's|be|at) \d\d?")
_COUNT = regex.compile(r"^(?:it's|that's) \d+ \p{L}{3,}s$")  # "it's 14 pages"
_OF_A_DATE = regex.compile(r"[\d./'-]+(?:st|nd|rd|th|er)?|\p{L}+")


class Values:
    """A part is a range of the dialogue's tokens."""

    def __init__(self, dialogue: Dialogue, words: Vocabulary) -> None:
        self._kinds = dialogue.kinds
        self._tokens = dialogue.tokens
        self._said = dialogue.said
        self._words = words
        self._units = words.units - {"hundred", "am", "pound"}  # which may be part of a PIN

    def within(self, kind: str, part: range, goes_on: bool = False) -> list[int]:
        """The answer in a reply. With `goes_on`, some of it was given before."""
        rest = [at for at in part if not self.is_chat(at)]
        marks = [at for at in rest if self._tokens[at].is_mark]
        if marks == rest or (marks and kind == "name"):  # an earlier redaction took the answer
            return marks
        if kind in OF_FIGURES:
            found = self.figures(kind, part)
            # Whisper makes words of digits, and a birthday may be "Halloween".
            is_odd = len(rest) <= SHORT and not goes_on and not any(map(self._is_measured, part))
            is_odd &= not any(self._is_age(kind, at) for at in part)
            is_odd &= kind != "number" or "the" not in self._said(self.trimmed(part)).split()
            if marks or not is_odd or (found and not self.is_bare(part)):
                return found
        found = []
        for clause in self.clauses(part):
            leads = list(cues.LEAD.finditer(said := self._said(clause)))
            value = clause[said.count(" ", 0, leads[-1].end()) + 1 :] if leads else clause
            own = self.trimmed(value)
            is_phrase = kind == "secret" or (kind == "email" and cues.OF_AN_EMAIL.search(said))
            is_phrase = is_phrase and not goes_on and len(value) <= 2 * SHORT
            if own and self.is_bare(value) and not self.is_state(own[0]):
                is_whole = len(own) < SHORT if leads else self._opens_secret(value.start)
                is_name = kind == "name" and self._said(range(value.start, own[0])) == "a"  # "Al"
                found += value if (kind == "secret" and is_whole) or is_name else own
            elif own and is_phrase and not cues.STALLING.search(said):
                found += self.up_to_talk(value) if any(map(self._is_measured, value)) else value
            elif kind not in OF_FIGURES:
                proper = self.proper(at for at in clause if at != part.start)
                has_digits = kind in ("address", "secret")
                found += (at for at in proper if has_digits or not self._said([at])[0].isdigit())
        if kind != "name":
            return found
        date = self.figures("birthdate", part)
        if self.has_month(date) and regex.search(r"\d", self._said(date)):
            found = [at for at in found if not date[0] <= at <= date[-1]]
        if len(found) <= SHORT:
            return found
        return [at for at in self.proper(found) if not self._tokens[at].word[0].isdigit()]

    def figures(self, kind: str, part: range) -> list[int]:
        """The first number or date in it, with its letters, and through any hesitation."""
        inside = _INSIDE | self._words.fillers if kind == "number" else _INSIDE
        stretches: list[list[int]] = []
        at = part.start
        while at < part.stop:
            size = spelling.example_size(at, self._tokens) if kind == "number" else 0
            if size or (self._is_figure(kind, at) and not self._is_age(kind, at)):
                between = range(stretches[-1][-1] + 1 if stretches else at, at)
                if (
                    stretches
                    and len(between) < SHORT
                    and set(self._said(between).split()) <= inside
                ):
                    stretches[-1] += between
                else:
                    stretches.append([])
                stretches[-1] += range(at, at + (size or 1))
            at += size or 1
        found: list[int] = []
        for stretch in stretches:
            is_amount = len(stretch) <= 2 and any(map(self._is_measured, stretch))
            is_range = kind == "number" and cues.RANGE.fullmatch(
                self._said([stretch[0] - 1, *stretch])
            )
            if is_amount or is_range or self._said(stretch) in _EVERYDAY:
                continue
            before = self._said(range(max(stretch[0] - 3, 0), stretch[0]))
            if not found:
                found += stretch
            elif kind == "birthdate":
                talk = self._said(range(found[-1] + 1, stretch[0]))
                if _CORRECTS.fullmatch(talk) or self._is_anothers(before, stretch):
                    found += stretch
        if found and found[0] == part.start + 1 and self._said(part[:1]) in _HEARD_FOR_A_DIGIT:
            found.insert(0, part.start)  # "born for April"
        return found

    def has_month(self, part: Iterable[int]) -> bool:
        return any(forms.is_month(self._tokens[at], self._words) for at in part)

    def is_date(self, part: Sequence[int]) -> bool:
        """And no code, in which November is a letter."""
        letters = (at for at in part if forms.is_spelled(self._tokens[at]))
        return self.has_month(part) and all(self.has_month([at]) for at in letters)

    def up_to_talk(self, part: range) -> list[int]:
        def is_value(at: int) -> bool:
            return not (self._tokens[at].word in cues.TALK or self._is_measured(at))

        return list(itertools.takewhile(is_value, part))

    def up_to_time(self, part: range) -> range:
        """Without any "until the end of August"."""
        times = (at for at in part[2:] if self._tokens[at].text in _OF_A_TIME)
        return range(part.start, next(times, part.stop))

    def clauses(self, part: range) -> Iterator[range]:
        first = part.start
        for at in part:
            joint, subject, *_ = *self._said(range(at + 1, min(at + 3, part.stop))).split(), "", ""
            is_joined = joint in _CONJUNCTIONS and subject in cues.TALK
            if at == part[-1] or is_joined or self._tokens[at].gap not in ("", "-", ".", "&"):
                yield range(first, at + 1)
                first = at + 1

    def trimmed(self, part: range) -> list[int]:
        """Without the chat at its ends."""
        inner = [at for at in part if not self.is_chat(at)]
        return list(range(inner[0], inner[-1] + 1)) if inner else []

    def proper(self, part: Iterable[int]) -> list[int]:
        """The words that have a capital or a digit."""
        own = (at for at in part if not self.is_chat(at) and not self._is_measured(at))
        return [at for at in own if not self._tokens[at].text.islower()]

    def is_plain(self, kind: str, sentence: range) -> bool:
        """Nothing but a value and chat."""
        return all(
            self.is_bare(clause)
            and (
                kind == "address"
                or len(self.trimmed(clause)) <= SHORT + 2
                or self._is_spelled(clause)
            )
            and not cues.has_cue(self._said(clause))
            for clause in self.clauses(sentence)
            if self.trimmed(clause)
        )

    def is_fragment(self, kind: str, sentence: range, is_asker: bool) -> bool:
        """It reads as more of a value, such as a town, and not as a sentence of its own.

        The one who asked may as well be going on to other things, so needs to be plainer.
        """
        own = [at for at in sentence if not self.is_chat(at)]
        if any(map(self._is_measured, own)) and (is_asker or kind not in OF_FIGURES):
            return False
        if kind != "secret" and any(forms.is_of_a_time(self._tokens[at]) for at in own[:1]):
            return False
        if not is_asker or not self._tokens[sentence[0]].is_capitalised:  # a pause cut it off
            return True
        if cues.HOLDERS.search(said := self._said(sentence)) or _COUNT.search(said):
            return False
        if kind in OF_FIGURES:
            return all(self._is_figure(kind, at) or self._said([at]) in _INSIDE for at in own)
        known = _IN_A_VALUE | self._words.dot | self._words.signs
        everyday = [
            token
            for token in (self._tokens[at] for at in own)
            if token.text.islower()
            and not (token.word in known or forms.is_spelled(token))
            and not forms.is_numeral(token, self._words)
        ]
        if any(forms.CLOCK.fullmatch(self._tokens[at].word) for at in own):
            return False
        is_question = "?" in self._tokens[sentence[-1]].gap
        is_phrase = kind == "secret" and regex.fullmatch(r"\D+", said)
        is_short = len(self.trimmed(sentence)) <= (SHORT if is_phrase else 2)
        if is_question and kind != "email" and len(own) == 1 and own[0] == sentence[0]:
            return kind == "secret" or not self._tokens[own[0]].word.isalpha()  # "Since?"
        return not everyday or (is_short and (kind == "email" or not is_question))

    def is_bare(self, part: range) -> bool:
        """After any lead-in, no word of it makes a sentence."""
        own = self.trimmed(part)
        opening = cues.LEAD.sub("", self._said(range(part.start, own[0]))) if own else ""
        inner = self._said(at for at in own if self.is_chat(at))
        return bool(own) and cues.TALK.isdisjoint(f"{opening} {inner}".split())

    def is_chat(self, at: int) -> bool:
        token, following = self._tokens[at], self._tokens[at + 1 : at + 2]
        if token.word == "one":
            is_counted = any(
                each.word in ("moment", "second", "sec", "minute") for each in following
            )
            return is_counted or (at > 0 and self._tokens[at - 1].word in ("the", "which", "that"))
        if token.text in ("A", "I"):  # or letters
            beside = self._tokens[max(at - 1, 0) : at] + following
            is_spelled = token.gap or not following or spelling.example_size(at, self._tokens)
            return not (is_spelled or any(each.is_letter for each in beside))
        is_day = token.word == "second" and any(each.word == "of" for each in following)
        return token.word in cues.CHAT and not is_day

    def is_state(self, at: int) -> bool:
        return self._tokens[at].text in cues.STATES

    def is_code(self, part: Sequence[int]) -> bool:
        """More than "number one" is."""
        said = self._said(part)
        return len(part) > 1 + self.has_month(part[:1]) or (len(said) > 2 and not said.isalpha())

    def _is_age(self, kind: str, at: int) -> bool:
        """Or an hour. Either may come before the date: "I'm 44, June 2nd, 1982"."""
        token, following = self._tokens[at], self._tokens[at + 1 : at + 2]
        if kind != "birthdate" or not at or not _AGE.fullmatch(self._said([at - 1, at])):
            return False
        if self.has_month(range(at + 1, at + 1 + len(following))):
            return bool(token.gap)
        return token.ends_sentence or not any(each.word[0].isdigit() for each in following)

    def _is_anothers(self, before: str, date: Sequence[int]) -> bool:
        """A second date of birth in a sentence: "and Tom is the 9th of May 2011"."""
        is_whole = len(date) > 2 and self._tokens[date[-1]].word.isdecimal()
        return is_whole and bool(regex.search(r"(?:\bis|'s)(?: the)?$", before))

    def _opens_secret(self, at: int) -> bool:
        """A password may begin with a word of chat: "Correct horse"."""
        return self._tokens[at].word not in self._words.common | self._words.fillers | _HEDGES

    def _is_figure(self, kind: str, at: int) -> bool:
        token, words = self._tokens[at], self._words
        if self._kinds[at]:
            return self._kinds[at] == kind
        if token.word in words.zeros | words.repeats:
            return not token.gap
        if kind == "birthdate" and token.word in ("this", "last", "month"):
            return bool(regex.search("(?:this|last) month", self._said(self._beside(at))))
        if token.word == "second":
            return self._tokens[at - 1].word not in ("a", "one")
        if self.is_chat(at) or forms.is_price_or_time(token):
            return False
        if kind == "birthdate" and not _OF_A_DATE.fullmatch(token.word):
            return False
        is_letters = kind == "number" and forms.is_spelled(token)
        return is_letters or forms.is_month(token, words) or forms.is_numeral(token, words)

    def _beside(self, at: int) -> range:
        return range(max(at - 1, 0), min(at + 2, len(self._tokens)))

    def _is_spelled(self, part: range) -> bool:
        return all(self._is_figure("number", at) for at in self.trimmed(part))

    def _is_measured(self, at: int) -> bool:
        token, following = self._tokens[at], self._tokens[at + 1 : at + 2]
        has_unit = not token.gap and any(each.word in self._units for each in following)
        is_count = bool(_HOW_MANY.fullmatch(token.word)) and not token.gap
        is_count &= any(
            t.text.islower() and forms.is_plural(t.word, self._words) for t in following
        )
        return forms.is_price_or_time(token) or is_count or (has_unit and len(token.word) <= 6)

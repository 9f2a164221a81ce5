"""Details that are known by what was said before: "my password is", or "and your postcode?".

The answer to a question that asks for a detail goes whatever its form. So what is listed is the
talk around an answer, and all else is taken for the answer.
"""

import itertools
from collections.abc import Iterator

import regex

from beam_whisper._stages.redaction import cues
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.values import OF_FIGURES, SHORT, Values
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_PATIENCE = 8  # sentences that may pass before the answer
_GOES_ON_WITHIN = 3  # and between two parts of it
_FARTHEST = 64  # sentences from the question, however many parts the answer has
_DATE_WITHIN = 8  # words after its cue
_REPEATED = ("secret", "address", "birthdate")
_GIVEN_AS = ("as my", "as the", "as your", "as a")  # "I use ... as my password"
_OF_A_TIME = frozenset({"until", "till", "since", "before", "after", "by"})
_WHOLE_DATE = regex.compile(r"(?:\S+ \S+ .*|\d+[-./]\d+[-./])(?:19[2-9]|20[01])\d")
_ONE_VOICE = (None, None)


def claim(dialogue: Dialogue, words: Vocabulary) -> None:
    reader, mentions = _Reader(dialogue, words), []
    for kind, pattern in [*cues.KINDS.items(), ("number", cues.HOLDERS)]:
        for number, sentence in enumerate(dialogue.sentences):
            said = dialogue.said(sentence)
            for match in pattern.finditer(said):
                first, last = (sentence[said.count(" ", 0, edge)] for edge in match.span())
                cue, is_holder = range(first, last + 1), pattern is cues.HOLDERS
                stated = [] if is_holder else reader.stated(kind, cue, sentence)
                dialogue.claim(stated, kind)
                if reader.asks(kind, cue, sentence, bool(stated), is_holder):
                    dialogue.claim(list(reader.answer(kind, number, bool(stated), is_holder)), kind)
                if not is_holder and kind != "name":
                    mentions.append((kind, cue, number, bool(stated)))
    for mention in mentions:
        dialogue.claim(list(reader.referred_to(*mention)), mention[0])
    _claim_dates_after_names(dialogue, Values(dialogue, words))


def claim_repeats(dialogue: Dialogue) -> None:
    """The other side reads a detail back."""
    said = [token.word for token in dialogue.tokens]
    found = {(kind, dialogue.said(own)) for kind, own in dialogue.details() if kind in _REPEATED}
    for kind, text in sorted(found):
        detail = text.split()
        for at, word in enumerate(said) if len(text) > 3 else ():
            if word == detail[0] and said[at : at + len(detail)] == detail:
                dialogue.claim(range(at, at + len(detail)), kind)


def _claim_dates_after_names(dialogue: Dialogue, values: Values) -> None:
    """People say who they are as "Ann Lee, 6th of July 1995"."""
    for sentence in dialogue.sentences:
        for before, clause in itertools.pairwise(values.clauses(sentence)):
            name = dialogue.tokens[before[-1]]
            if name.is_capitalised and not (name.word.endswith("day") or name.word in cues.CHAT):
                date = values.figures("birthdate", range(clause.start, sentence.stop))
                is_next = date and date[0] - clause.start <= 1 and not name.word[0].isdigit()
                if is_next and _WHOLE_DATE.fullmatch(dialogue.said(date)):
                    dialogue.claim(date, "birthdate")


class _Reader:
    def __init__(self, dialogue: Dialogue, words: Vocabulary) -> None:
        self._dialogue = dialogue
        self._tokens = dialogue.tokens
        self._said = dialogue.said
        self._is_question = dialogue.is_question
        self._values = Values(dialogue, words)

    def stated(self, kind: str, cue: range, sentence: range) -> list[int]:
        """The value that a cue's own sentence gives."""
        values = self._values
        before, rest = range(sentence.start, cue.start), range(cue.stop, sentence.stop)
        found = values.figures(kind, rest) if kind == "birthdate" else []
        if found and found[0] - rest.start <= _DATE_WITHIN:
            return found
        ends_clause = len(rest) < SHORT or self._tokens[cue[-1]].gap
        if (match := cues.NAMED_AFTER.search(self._said(before))) and ends_clause:
            value = before[: -len(match[0].split())]
            if kind in OF_FIGURES or values.is_bare(value) or match[0].startswith("that's"):
                return values.within(kind, value)
        if kind == "secret" and self._said(before[-2:]) in _GIVEN_AS:
            return values.within(kind, before[:-2])
        is_for = self._said(before[-2:]) in ("for my", "for the")  # "I tried ... for the password"
        if kind == "secret" and is_for and cues.ENTERED.search(self._said(before)):
            return values.within(kind, before[:-2])
        if kind == "number" and (match := cues.GIVEN_FIRST.search(self._said(before))):
            found = values.figures(kind, before[: -len(match[0].split())][-SHORT:])
            if values.is_code(found) and found[-1] == cue.start - len(match[0].split()) - 1:
                return found
        if not rest or kind == "birthdate":
            return []
        link, last = cues.LINK.match(self._said(rest)), self._tokens[cue[-1]]
        if link and (not link[0].endswith("to") or cues.CHANGE.search(self._said(sentence))):
            return self._announced(kind, rest[len(link[0].split()) :], is_linked=True)
        if last.word == "on":  # "I live on Delancey", and not "on my own"
            is_place = kind == "address" and self._tokens[rest[0]].is_capitalised
            if is_place:
                return self._announced(kind, rest, is_linked=True)
        if last.word.endswith("'s") or last.word in ("at", "spelled", "spelt"):
            return self._announced(kind, rest, is_linked=True)
        is_labelled = not before and len(rest) <= SHORT and self._said(rest)[-1].isdigit()
        if kind == "secret" and before:  # "user name jo, password sea otter"
            is_labelled = self._tokens[before[-1]].gap == "," or self._said(before[-1:]) == "and"
        if last.gap or is_labelled or not self._tokens[rest[0]].text.islower():
            return self._announced(kind, rest, is_linked=False)
        is_unpunctuated = not self._tokens[sentence[0]].is_capitalised and kind != "number"
        if is_unpunctuated and cues.REQUEST.search(self._said(before)):
            return list(itertools.takewhile(lambda at: not values.is_chat(at), rest[:SHORT]))
        for clause in list(values.clauses(rest))[1:] if kind == "address" else ():
            if self._tokens[clause[0]].word.isdecimal():  # "the address we send it to, 5 Hill Top"
                return self._announced(kind, range(clause.start, rest.stop), is_linked=False)
        return []

    def referred_to(self, kind: str, cue: range, number: int, has_value: bool) -> Iterator[int]:
        """A value in a later clause, or the next sentence: "I chose a password. It's otter"."""
        own, *following = self._dialogue.sentences[number : number + 2]
        is_open = kind != "email" and not any(self._dialogue.kinds[at] for at in own)
        for sentence in following if is_open else ():
            yield from self._bare_value(kind, sentence)
        for sentence in following if is_open else ():
            if cues.ASKS_BACK.search(self._said(sentence)):
                yield from self.answer(kind, number + 1, has_value=False, is_holder=False)
        for part in (range(cue.stop, own.stop), *following):
            for clause in self._values.clauses(part):
                match = cues.REFERS_BACK.search(self._said(clause))
                if not match or (has_value and regex.search(r"\bit(?:'s| is| was)", match[0])):
                    continue
                rest = range(clause.start + len(match[0].split()), part.stop)
                if kind == "birthdate":
                    date = self._values.figures(kind, rest)
                    is_date = len(date) > 1 or len(self._said(date)) > 3
                    yield from date if is_date and date[0] - rest.start <= 1 else ()
                elif kind != "address" or self._values.proper(rest[:2]):
                    yield from self._announced(kind, rest, is_linked=False)

    def asks(
        self, kind: str, cue: range, sentence: range, has_value: bool, is_holder: bool
    ) -> bool:
        """Whether the sentence calls for the detail, and does not only speak of it."""
        said, is_question = self._said(sentence), self._is_question(sentence)
        before = self._said(range(sentence.start, cue.start)).split()
        rest = self._said(range(cue.stop, sentence.stop))
        if has_value:  # "I have it as May 3rd, is that right?"
            return is_question and "my" not in before[-2:]
        if cues.NO_REQUEST.search(said):
            return False
        if cues.LINK.fullmatch(rest):  # "And your postcode is?"
            return True
        if cues.ACTION.search(said) and not cues.OPEN_QUESTION.search(said):
            return False
        others = said
        for pattern in (*cues.KINDS.values(), cues.HOLDERS):
            others = pattern.sub("", others)
        if set(others.split()) <= cues.IN_A_PROMPT:
            return True
        if self._said(cue[-1:]).startswith("question"):  # "That's your security question."
            return True
        is_addressed = before[:1] == ["and"] or ("your" in before and not rest)
        if is_addressed and cues.TALK.isdisjoint(set(said.split()) - {"your"}):
            return not is_holder or is_question  # "And the postcode for our records."
        if "my" in before[-2:]:
            return not is_question and bool(cues.OFFER.search(said))
        if is_holder:
            return bool(cues.HOLDER_REQUEST.search(" ".join(before)))
        return is_question or bool(cues.REQUEST.search(said))

    def answer(self, kind: str, asked: int, has_value: bool, is_holder: bool) -> Iterator[int]:
        """The first value after the question, and bare ones that go on from it."""
        dialogue, values, question = self._dialogue, self._values, self._dialogue.sentences[asked]
        has_value |= kind == "number" and len(self._said(values.figures(kind, question))) > 6
        for sentence in dialogue.untimed_replies(question):
            yield from values.within(kind, sentence)
        asker, patience = dialogue.voices[question[0]], _PATIENCE
        is_answered = has_replied = False
        for sentence in dialogue.sentences[asked + 1 : asked + 1 + _FARTHEST]:
            said, is_asker = self._said(sentence), dialogue.voices[sentence[0]] == asker
            has_replied |= not is_asker or asker == _ONE_VOICE
            is_plain = values.is_plain(kind, sentence)
            if not patience or (has_value and cues.AGREEMENT.search(said)):
                return
            patience -= 1
            if is_answered and not values.is_fragment(kind, sentence, is_asker):
                if self._is_follow_up(kind, sentence):
                    continue
                is_plain = False
            if self._is_question(sentence) and cues.CLARIFYING.search(said) and not is_answered:
                yield from values.within(kind, sentence) if is_plain else ()
                is_answered = is_plain and any(not values.is_chat(at) for at in sentence)
            elif self._is_question(sentence) and (
                cues.OTHER_QUESTION.search(said)
                or cues.has_cue(said)
                or (is_answered and cues.AMOUNT.search(said))
            ):
                if is_answered or (is_asker and has_replied and not cues.KINDS[kind].search(said)):
                    return
            elif is_answered and not is_plain and not cues.CORRECTION.search(said):
                if is_asker:
                    return
            elif (
                cues.REFUSAL.search(said)
                and not cues.LEAD.search(said)
                and not cues.GUESS.search(said)
            ):
                return
            elif is_plain or has_replied:  # or the asker is only adding to the question
                value = values.within(kind, sentence, goes_on=is_answered or is_holder)
                if value and (values.is_code(value) or not is_holder):
                    yield from value
                    # What stands in other talk goes too, but the answer may be yet to come.
                    is_whole = (
                        values.is_code(value)
                        if kind in OF_FIGURES
                        else not cues.STALLING.search(said)
                    )
                    if is_plain or is_whole or cues.LEAD.search(said):
                        is_answered, patience = True, _GOES_ON_WITHIN

    def _bare_value(self, kind: str, sentence: range) -> list[int]:
        """A sentence that is only a value, where it is not clear that one was asked for."""
        values, said = self._values, set(self._said(sentence).split())
        if said & (cues.TALK | {"no", "not"}) or not values.is_plain(kind, sentence):
            return []
        if not values.is_fragment(kind, sentence, is_asker=True):
            return []
        found = values.within(kind, sentence, goes_on=True)
        return found if values.is_code(found) else []

    def _announced(self, kind: str, rest: range, is_linked: bool) -> list[int]:
        """The value at the start of `rest`. Without a link such as "is", it has to be bare."""
        values = self._values
        start = next((at for at in rest if not values.is_chat(at)), None)
        if start is None:
            return []
        # "Correct" is a remark on a password, but "correct purple staple" is one.
        opens_phrase = kind == "secret" and len(values.trimmed(range(start, rest.stop))) > 1
        opens_phrase &= self._said(range(rest.start, start)) in ("correct", "right", "fine")
        opens_phrase &= not self._tokens[rest.start].gap
        if any(map(values.is_state, range(rest.start + opens_phrase, start + 1))):
            return []
        if any(
            pattern.match(self._said(range(start, rest.stop))) for pattern in cues.KINDS.values()
        ):
            return []  # "your address, postcode and date of birth"
        if kind == "number":
            found = values.figures(kind, rest)
            is_short = self._said(found).isdecimal() and found[-1] == rest[-1]  # "it is 19."
            is_value = values.is_code(found) or (is_short and len(self._said(found)) > 1)
            return found if found and found[0] <= start and is_value else []
        if kind == "email" and not {"at", "dot"} & set(self._said(rest).split()):
            return []
        first, *others = (clause for clause in values.clauses(rest) if clause.stop > start)
        if not (is_linked or values.is_bare(first)):
            return []
        more = itertools.takewhile(lambda c: self._said(c[:1]) not in _OF_A_TIME, others)
        own = [first, *itertools.takewhile(values.is_bare, more)]
        found = values.trimmed(range(first.start, own[-1].stop))
        if kind == "secret" and is_linked:  # its first words may be everyday ones
            return list(range(first.start, found[-1] + 1))
        return values.proper(found) if kind == "name" else found

    def _is_follow_up(self, kind: str, sentence: range) -> bool:
        """It asks for more of the same detail: "And the year?"."""
        said = self._said(sentence)
        if not self._is_question(sentence) or len(sentence) > SHORT + 1 or cues.has_cue(said):
            return False
        if kind == "number":  # "And the group?"
            return said.startswith("and ") and not cues.AMOUNT.search(said)
        return bool(cues.PART.search(said))

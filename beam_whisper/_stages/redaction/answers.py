"""Details that are known by what was said before: "my password is", or "and your postcode?".

The answer to a question that asks for a detail goes whatever its form. So what is listed is the
talk around an answer, and all else is taken for the answer.
"""

import itertools
from collections.abc import Iterator

import regex

from beam_whisper._stages.redaction import cues, forms
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.values import OF_FIGURES, SHORT, Values
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_PATIENCE = 8  # sentences that may pass before the answer
_GOES_ON_WITHIN = 3  # and between two parts of it
_FARTHEST = 64  # sentences from the question, however many parts the answer has
_DATE_WITHIN = 8  # words after its cue
_REPEATED = ("secret", "address", "birthdate")
_GIVEN_AS = ("as my", "as the", "as your", "as a")  # "I use ... as my password"
_WHOLE_DATE = regex.compile(r"(?:\S+ \S+ .*|\d+[-./]\d+[-./])(?<year>(?:19[2-9]|20[01])\d)")
_ADULTS_BORN_BEFORE = 2008
_ONE_VOICE = (None, None)


def claim(dialogue: Dialogue, words: Vocabulary) -> None:
    values = Values(dialogue, words)
    reader, mentions = _Reader(dialogue, values, words), []
    for kind, pattern in [*cues.KINDS.items(), ("number", cues.HOLDERS)]:
        for number, sentence in enumerate(dialogue.sentences):
            said = dialogue.said(sentence)
            for match in pattern.finditer(said):
                first, last = (sentence[said.count(" ", 0, edge)] for edge in match.span())
                cue, is_holder = range(first, last + 1), pattern is cues.HOLDERS
                stated = [] if is_holder else reader.stated(kind, cue, sentence)
                dialogue.claim(stated, kind)
                answer = []
                if reader.asks(kind, cue, sentence, bool(stated), is_holder):
                    answer = list(reader.answer(kind, number, bool(stated), is_holder))
                    if not (answer or stated) and kind in ("secret", "name"):
                        answer = reader.everyday_answer(number)
                    dialogue.claim(answer, kind)
                if not is_holder and kind != "name":
                    mentions.append((kind, cue, number, bool(stated or answer)))
    for number in reader.security_questions():
        dialogue.claim(list(reader.answer("secret", number)), "secret")
    for mention in mentions:
        dialogue.claim(list(reader.referred_to(*mention)), mention[0])
    _claim_bare_dates(dialogue, values)


def claim_repeats(dialogue: Dialogue) -> None:
    """The other side reads a detail back."""
    said = [token.word for token in dialogue.tokens]
    found = {(kind, dialogue.said(own)) for kind, own in dialogue.details() if kind in _REPEATED}
    for kind, text in sorted(found):
        detail = text.split()
        for at, word in enumerate(said) if len(text) > 3 else ():
            if word == detail[0] and said[at : at + len(detail)] == detail:
                dialogue.claim(range(at, at + len(detail)), kind)


def _claim_bare_dates(dialogue: Dialogue, values: Values) -> None:
    """A whole date of long ago, with no word to say what it is: "Ann Lee, 6th of July 1995"."""
    for sentence in dialogue.sentences:
        for clause in values.clauses(sentence):
            date = values.figures("birthdate", range(clause.start, sentence.stop))
            if not date or dialogue.said(range(clause.start, date[0])) not in ("", "the"):
                continue
            before = dialogue.tokens[max(clause.start - 1, 0)]
            is_name = before.is_capitalised and before.word not in cues.CHAT
            is_name &= clause.start > sentence.start and not forms.is_of_a_time(before)
            if whole := _WHOLE_DATE.fullmatch(dialogue.said(date)):
                is_old = int(whole["year"]) < _ADULTS_BORN_BEFORE
                asked = dialogue.said(range(max(sentence.start - 2 * SHORT, 0), clause.start))
                if is_name or (is_old and not cues.AMOUNT.search(asked)):
                    dialogue.claim(date, "birthdate")


class _Reader:
    def __init__(self, dialogue: Dialogue, values: Values, words: Vocabulary) -> None:
        self._dialogue = dialogue
        self._tokens = dialogue.tokens
        self._said = dialogue.said
        self._is_question = dialogue.is_question
        self._values = values
        self._labels = words.labels

    def stated(self, kind: str, cue: range, sentence: range) -> list[int]:
        """The value that a cue's own sentence gives."""
        values = self._values
        before, rest = range(sentence.start, cue.start), range(cue.stop, sentence.stop)
        found = values.figures(kind, rest) if kind == "birthdate" else []
        is_near = bool(found) and found[0] - rest.start <= _DATE_WITHIN
        if is_near or _WHOLE_DATE.fullmatch(self._said(found)):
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
        is_asked = self._said(before[-1:]) in ("what", "which") and self._is_question(sentence)
        if not rest or kind == "birthdate" or (is_asked and cues.LINK.match(self._said(rest))):
            return []
        link, last = cues.LINK.match(self._said(rest)), self._tokens[cue[-1]]
        if link and (not link[0].endswith("to") or cues.CHANGE.search(self._said(sentence))):
            is_linked = kind != "email" or (self._said(before[-1:]), link[0]) == ("my", "is")
            return self._announced(kind, rest[len(link[0].split()) :], is_linked)
        if last.word == "on":  # "I live on Delancey", and not "on my own"
            is_place = kind == "address" and self._tokens[rest[0]].is_capitalised
            if is_place:
                return self._announced(kind, rest, is_linked=True)
        if last.word.endswith("'s") or last.word in ("at", "spelled", "spelt"):
            return self._announced(kind, rest, is_linked=True)
        is_labelled = not before and len(rest) <= SHORT and self._said(rest)[-1].isdigit()
        if kind == "secret" and before:  # "user name jo, password sea otter"
            is_labelled = self._tokens[before[-1]].gap == "," or self._said(before[-1:]) == "and"
            is_labelled |= bool(cues.BEFORE_A_LABEL.search(self._said(before)))
        if last.gap or is_labelled or not self._tokens[rest[0]].text.islower():
            return self._announced(kind, rest, is_linked=False)
        is_unpunctuated = not self._tokens[sentence[0]].is_capitalised and kind != "number"
        if is_unpunctuated and cues.REQUEST.search(self._said(before)):
            return list(itertools.takewhile(lambda at: not values.is_chat(at), rest[:SHORT]))
        for clause in list(values.clauses(rest))[1:] if kind in ("address", "secret") else ():
            # "The address we send it to, 5 Hill Top", or "the password you sent, Otter 12".
            if self._tokens[clause[0 if kind == "address" else -1]].word.isdecimal():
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
                yield from self.answer(kind, number + 1)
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
        if cues.is_prompt(said):
            return True
        if self._said(cue[-1:]).startswith("question"):  # "That's your security question."
            return not cues.OVER.search(said)
        is_addressed = before[:1] == ["and"] or ("your" in before and not rest)
        if is_addressed and cues.TALK.isdisjoint(set(said.split()) - {"your"}):
            return not is_holder or is_question  # "And the postcode for our records."
        if "my" in before[-2:]:
            return not is_question and bool(cues.OFFER.search(said))
        if is_holder:
            return bool(cues.HOLDER_REQUEST.search(" ".join(before)))
        return is_question or bool(cues.REQUEST.search(said))

    def answer(
        self, kind: str, asked: int, has_value: bool = False, is_holder: bool = False
    ) -> Iterator[int]:
        """The first value after the question, and bare ones that go on from it."""
        dialogue, values, question = self._dialogue, self._values, self._dialogue.sentences[asked]
        has_value |= kind == "number" and len(self._said(values.figures(kind, question))) > 6
        for sentence in dialogue.untimed_replies(question):
            yield from values.within(kind, sentence)
        asker, patience = dialogue.voices[question[0]], _PATIENCE
        is_answered = has_replied = False
        is_expiry = bool(cues.EXPIRY.search(self._said(question)))
        for sentence in dialogue.sentences[asked + 1 : asked + 1 + _FARTHEST]:
            said, is_asker = self._said(sentence), dialogue.voices[sentence[0]] == asker
            has_replied |= not is_asker or asker == _ONE_VOICE
            is_plain = values.is_plain(kind, sentence)
            if not patience or (has_value and cues.AGREEMENT.search(said)):
                return
            patience -= 1
            is_next = is_asker and cues.is_prompt(said) and not cues.KINDS[kind].search(said)
            if is_answered and not values.is_fragment(kind, sentence, is_asker):
                if self._is_follow_up(kind, sentence):
                    is_expiry = bool(cues.EXPIRY.search(said))
                    continue
                is_plain = False
            if self._is_question(sentence) and cues.CLARIFYING.search(said) and not is_answered:
                yield from values.within(kind, sentence) if is_plain else ()
                is_answered = is_plain and any(not values.is_chat(at) for at in sentence)
            elif (self._is_question(sentence) or is_next) and (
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
                if kind == "number" and not is_expiry and values.is_date(value):
                    continue
                is_asking = kind in OF_FIGURES and self._is_question(sentence)
                if is_asking and not values.figures(kind, sentence):  # "Mine or his?"
                    continue
                if value and (values.is_code(value) or not is_holder):
                    yield from value
                    # What stands in other talk goes too, but the answer may be yet to come.
                    is_stalling = bool(cues.STALLING.search(said))
                    is_whole = values.is_code(value) if kind in OF_FIGURES else not is_stalling
                    if is_plain or is_whole or cues.LEAD.search(said):
                        is_answered, patience = True, _GOES_ON_WITHIN

    def everyday_answer(self, asked: int) -> list[int]:
        """Where nothing else answers, the reply does, though it reads as talk: "Let me in"."""
        question, *replies = self._dialogue.sentences[asked : asked + 2]
        if not replies or cues.YES_OR_NO.search(self._said(question)):
            return []
        said, voice = self._said(replies[0]), self._dialogue.voices[question[0]]
        is_reply = voice == _ONE_VOICE or voice != self._dialogue.voices[replies[0][0]]
        is_talk = cues.GO_ON.fullmatch(said) or cues.REFUSAL.search(said) or cues.has_cue(said)
        return list(replies[0]) if is_reply and not is_talk and len(replies[0]) <= SHORT else []

    def security_questions(self) -> Iterator[int]:
        """They can be about anything, and are known by their announcement."""
        due = patience = 0
        for number, sentence in enumerate(self._dialogue.sentences):
            said, patience = self._said(sentence), patience - 1
            if due and patience > 0 and cues.OTHER_QUESTION.search(said):
                due -= 1
                if not (cues.has_cue(said) or cues.NO_QUIZ.search(said)):
                    yield number
            elif (match := cues.SECURITY_QUESTIONS.search(said)) and not cues.OVER.search(said):
                due = 3 if match[0].endswith("s") else 1
                patience = 1 + due * _GOES_ON_WITHIN if due > 1 else 2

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
        if start is None:  # "my password is hello there"
            is_value = kind == "secret" and is_linked and not any(map(values.is_state, rest))
            return list(rest) if is_value and len(rest) > 1 else []
        # "Correct" is a remark on a password, but "correct purple staple" is one.
        opens_phrase = kind == "secret" and len(values.trimmed(range(start, rest.stop))) > 1
        opens_phrase &= self._said(range(rest.start, start)) in ("correct", "right", "fine")
        opens_phrase &= not self._tokens[rest.start].gap
        if any(map(values.is_state, range(rest.start + opens_phrase, start + 1))):
            return []
        said = self._said(range(start, rest.stop))
        if cues.LENGTH.match(said):
            return []
        is_password = is_linked and kind == "secret" and said.startswith("password")
        if not is_password and any(pattern.match(said) for pattern in cues.KINDS.values()):
            return []  # "your address, postcode and date of birth"
        if kind == "number":
            found = values.figures(kind, rest)
            is_short = self._said(found).isdecimal() and found[-1] == rest[-1]  # "it is 19."
            is_short &= self._labels.isdisjoint(
                self._said([max(rest.start - 2, 0)]).split()
            )  # "bus number 42"
            is_value = values.is_code(found) or (is_short and len(self._said(found)) > 1)
            return found if found and found[0] <= start and is_value else []
        if kind == "email" and not (is_linked or cues.OF_AN_EMAIL.search(said)):
            return []
        first, *others = (clause for clause in values.clauses(rest) if clause.stop > start)
        is_email = kind == "email" and bool(cues.OF_AN_EMAIL.search(said))
        if not (values.is_bare(first) or is_email or (is_linked and kind != "email")):
            is_house = kind == "address" and self._tokens[rest.start].word[0].isdigit()
            return values.up_to_talk(rest) if is_house else []
        own = [first, *itertools.takewhile(values.is_bare, others)]
        whole = values.up_to_time(range(first.start, own[-1].stop))
        if not (found := values.trimmed(whole)):
            return []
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

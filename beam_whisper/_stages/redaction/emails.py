"""E-mail addresses as Whisper writes them: "j.roe@x.com", "J. Roe 4 at x dot com" and between.

The part before the "at" comes out as whatever words it sounds like, so its start is estimated.
"""

from collections.abc import Iterator, Sequence

import regex

from beam_whisper._stages.passages import Span
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_ENDING = regex.compile(
    "com|org|net|edu|gov|info|biz|io|co|ai|app|dev|uk|ie|in|us|ca|au|nz|eu|de|at|ch|fr|be|nl|dk|es"
    "|mx|ar|it|pt|br|se|no|pl|ru|jp|cn|za|me|tv|fm|sg|hk|ph|ng|ke|fi|cz|gr|tr|il|kr|shop|store|online|xyz"
    "|tech|cloud|email|agency|studio|law|church"
)
_PROVIDER = regex.compile(
    r"gmail|hotmail|yahoo|outlook|icloud|proton|aol\b|gmx|fastmail|zoho|btinternet|msn\b|ymail"
    r"|sbcglobal|bellsouth|earthlink|bigpond|rediff|yandex|wanadoo"
)
_ALSO_EMPLOYERS = frozenset({"yahoo", "aol", "outlook"})  # "we met at Yahoo"
_CARRIERS = frozenset({"comcast", "verizon", "cox", "att", "sky"})
_AT_WORK = regex.compile(r"met|work(?:s|ed|ing)?|job|years|started|was|manager|engineer|look")
_TWO_DOTS = regex.compile(r"^(?!www).+\..{3,}\.\w+$")
_MAILBOXES = frozenset({"hello", "hi", "contact"})  # users' names that are everyday words
_IN_A_DOMAIN = frozenset({"a", "the", "and"})
# What people add while they dictate an address.
_ASIDE = regex.compile(
    r"(?:(?:that's|it's|all|in) )*(?:one word|no spaces?|lower ?case|together|small letters)$"
    r"|\b(?:no|with an?|with two|with one|without (?:an?|the)) \w(?:'?s)?$"
)
_DOMAIN_WORDS = 6
_LETTERS = 5  # in a row: someone spells
_ANNOUNCED_WITHIN = 14
_MISHEARD_WORDS = 2  # between the letters and the domain: the last letter, and the "at"
_USER_WORDS = 4  # besides letters, digits and signs
_REACH = 7  # words


def find(tokens: Sequence[Token], words: Vocabulary) -> Iterator[Span]:
    done = 0
    for at, token in enumerate(tokens):
        if at < done:
            continue
        if "@" in token.word or token.word in words.at:
            stop = _domain_stop(at, tokens, words)
        elif _is_domain_without_at(at, tokens, words):
            stop = _endings_stop(at + 1, tokens, words)
        elif spelled := _spelled_stop(at, tokens, words):
            done = spelled
            yield token.start, tokens[spelled - 1].end
            continue
        else:
            continue
        first = _user_start(at, tokens, words)
        first -= first == at > 0 and tokens[at - 1].word in _MAILBOXES
        # Without a user it is a web site: "visit us at example.com".
        has_user = first < at or _holds_user(token) or _is_recipient(at, tokens, words)
        if stop and (has_user or _is_provider(tokens[at:stop])):
            end = _before_aside(at, tokens)
            first = min(
                first, _user_start(end, tokens, words), _earliest_user_start(end, tokens, words)
            )
            first, done = max(_before_remark(first, tokens, words), done), stop
            yield tokens[first].start, tokens[stop - 1].end


def _before_aside(at: int, tokens: Sequence[Token]) -> int:
    """The last word of the user's name in "Red Kite, all one word, at x.com"."""
    aside = _ASIDE.search(" ".join(token.word for token in tokens[max(at - _REACH, 0) : at]))
    return max(at - len(aside[0].split()) - 1, 0) if aside else at


def _before_remark(first: int, tokens: Sequence[Token], words: Vocabulary) -> int:
    """Where the user's name began, if talk broke into it: "jo dot reed, like the plant, at"."""
    for at in range(first - 1, max(first - _REACH, 0), -1):
        token = tokens[at]
        if token.word in words.at or _has_ending(token) or _ENDING.fullmatch(token.word):
            break
        if token.word in ("dot", "underscore") and tokens[at - 1].word not in words.common:
            return _user_start(at, tokens, words)
    return first


def _domain_stop(at: int, tokens: Sequence[Token], words: Vocabulary) -> int | None:
    for stop in range(at + 1, min(at + _DOMAIN_WORDS + 1, len(tokens)) + 1):
        token = tokens[stop - 1]
        if _has_ending(token) or _endings_stop(stop, tokens, words) > stop:
            return _endings_stop(stop, tokens, words)
        if stop > at + 1 and (token.word in words.common - _IN_A_DOMAIN or token.word in words.at):
            break
    if _holds_user(tokens[at]):
        return at + 1
    name, dot, ending, *_ = *(token.word for token in tokens[at + 1 : at + 4]), "", "", ""
    if dot == "dot" and ending.isalpha() and words.common.isdisjoint((name, ending)):
        return at + 4  # there are too many endings to list
    if not (domain := tokens[at + 1 : at + 2]):
        return None
    user = tokens[max(at - _USER_WORDS, 0) : at]
    is_announced = _is_announced(at, tokens, words)
    is_dictated = any(t.word in words.dot | {"underscore"} for t in user[1:-1]) or any(
        t.word[-1].isdigit() and is_announced for t in user[-1:]
    )
    has_mail = [token.word for token in tokens[at + 2 : at + 3]] == ["mail"]
    if _is_provider(domain):
        is_place = bool(user) and (
            user[-1].word in words.common or _AT_WORK.fullmatch(user[-1].word)
        )
        is_mail = domain[0].word not in _ALSO_EMPLOYERS or not is_place
    elif domain[0].word in _CARRIERS and not is_dictated:  # "it's bob at Comcast."
        is_led = any(token.word in ("it's", "use", "try") for token in user[-3:-1])
        is_mail = is_led and domain[0].ends_sentence and user[-1].word not in words.common
    else:
        is_name = domain[0].word.isalpha() and domain[0].word not in words.common
        is_mail = is_name and (is_dictated or (has_mail and domain[0].is_letter))
    return at + 2 + has_mail if is_mail else None


def _endings_stop(stop: int, tokens: Sequence[Token], words: Vocabulary) -> int:
    """Past any "dot co dot uk", or ". com"."""
    while following := tokens[stop : stop + 2]:
        word = following[0].word
        if word in words.dot and _ENDING.fullmatch(following[-1].word.rpartition(".")[2]):
            stop += 2
        elif word in ("com", "org", "dotcom") or (word == "net" and tokens[stop - 1].gap == "."):
            stop += 1
        else:
            break
    return stop


def _is_recipient(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    """As in "send it to joatexample.com"."""
    before = [token.word for token in tokens[max(at - 3, 0) : at]]
    is_site = bool({"go", "website", "site", "web"}.intersection(before))
    return before[-1:] in (["to"], ["is"]) and not is_site and _is_announced(at, tokens, words)


def _spelled_stop(at: int, tokens: Sequence[Token], words: Vocabulary) -> int | None:
    """Whisper may go on spelling through the "at" and the domain."""
    stop = next((end for end in range(at, len(tokens)) if not tokens[end].is_letter), len(tokens))
    ends_as_one = "".join(token.word for token in tokens[at:stop]).endswith("com")
    if stop - at < _LETTERS:
        return None
    near = range(stop, min(stop + _MISHEARD_WORDS + 1, len(tokens)))
    if domain := next((each for each in near if _has_ending(tokens[each])), None):
        return _endings_stop(domain + 1, tokens, words)
    is_mail = ends_as_one or _is_announced(at, tokens, words)
    return _endings_stop(stop, tokens, words) if is_mail else None


def _is_domain_without_at(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    """Whisper fuses the "at" with its neighbours, or mishears it."""
    if not (_has_ending(tokens[at]) or _endings_stop(at + 1, tokens, words) > at + 1):
        return False
    is_spelled = at >= 3 and all(token.is_letter for token in tokens[at - 3 : at])
    is_one = is_spelled or _is_provider([tokens[at]]) or bool(_TWO_DOTS.search(tokens[at].word))
    return is_one or _is_announced(at, tokens, words)


def _is_announced(at: int, tokens: Sequence[Token], words: Vocabulary) -> bool:
    return any(token.word in words.mail for token in tokens[max(at - _ANNOUNCED_WITHIN, 0) : at])


def _has_ending(token: Token) -> bool:
    word = regex.sub(r"(?<=\w\w\.\w)\.(?=\w$)", "", token.word)  # spelled, as in "x.p.t"
    name, _, ending = word.rpartition(".")
    return bool(name and _ENDING.fullmatch(ending)) or name.endswith((".ac", ".co"))


def _holds_user(token: Token) -> bool:
    """A web site's name seldom has a second dot, or an "at" inside."""
    return bool(_TWO_DOTS.search(token.word) or regex.search(r".@.|^\w+at.+\.", token.word))


def _is_provider(tokens: Sequence[Token]) -> bool:
    return any(_PROVIDER.search(token.word) for token in tokens)


def _user_start(at: int, tokens: Sequence[Token], words: Vocabulary) -> int:
    """Of what is plainly a user's name, before the token with the "at"."""
    joints = words.dot | words.signs
    first, plain = at, 0
    is_whole = "." in tokens[at].word.partition("@")[0] and "@" in tokens[at].word
    while first and plain < _USER_WORDS:
        token, following = tokens[first - 1], tokens[first]
        is_joined = token.gap == "-" or following.word in joints or token.word in joints
        is_spelled = token.is_letter and (token.word not in words.common or following.is_letter)
        if not (is_joined or is_spelled):
            is_at = first == at and token.word in ("and", "it", "that", "a")  # misheard
            is_spelled_before = first > 1 and tokens[first - 2].text.isupper()
            if is_at and (
                is_spelled_before or not ("@" in following.word or following.word in words.at)
            ):
                first -= 1
                continue
            is_common = token.word in words.common and not _is_digit_two(first - 1, tokens)
            if is_common or token.word[0] == "[":
                break
            if token.ends_sentence and not (token.gap == "." and _is_namelike(token)):
                break
            if is_whole and not _is_namelike(token):
                break
            plain += token.word.isalpha()
        first -= 1
    return first


def _earliest_user_start(at: int, tokens: Sequence[Token], words: Vocabulary) -> int:
    """Right after what introduces the address: in "write to see on@x.com", "see on" is Sean."""
    if announced := _after_announcement(at, tokens, words):
        return announced
    if "@" in tokens[at].word and "." in tokens[at].word.partition("@")[0]:
        introducers = words.introducers | words.common  # it is whole, as far as can be told
    else:
        introducers = words.introducers
    for first in range(at, max(at - _REACH, 0), -1):
        token = tokens[first - 1]
        if token.word in words.mail or (token.gap not in ("", "-") and not token.is_letter):
            return first
        is_couple = token.word == "and" and tokens[max(first - 2, 0)].text.istitle()
        if token.word in introducers and not (is_couple or _is_digit_two(first - 1, tokens)):
            return first
    return at


def _after_announcement(at: int, tokens: Sequence[Token], words: Vocabulary) -> int | None:
    """In "my email is ... at x.com" and "your email? ... at x.com", all is the address."""
    for first in range(at, max(at - 2 * _REACH, 1), -1):
        noun, last = tokens[first - 2 : first]
        if (last.word == "is" and noun.word in words.mail) or last.word == "addresses":
            return first
        if last.gap not in ("", "-") and not last.is_letter:
            is_answer = last.word in words.mail and tokens[first].word not in words.common
            return first if is_answer else None
    return None


def _is_digit_two(at: int, tokens: Sequence[Token]) -> bool:
    """As in "60 to at x.com"."""
    return at > 0 and tokens[at].word in ("to", "for") and tokens[at - 1].word[-1].isdigit()


def _is_namelike(token: Token) -> bool:
    return token.is_capitalised or token.word.isdecimal()

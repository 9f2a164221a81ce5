"""Street addresses that nothing announces, known by their shape. A place without a number stays.

In a shape, each word is one letter for its sort, and then a space, a comma or a full stop.
So "at 9 Ash Road, Leeds." is "p n C S,C.".
"""

import itertools

import regex

from beam_whisper._stages.redaction import cues, forms
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.tokens import Token
from beam_whisper._stages.redaction.vocabulary import Vocabulary

_POSTCODE = regex.compile(
    r"\b(?:[A-Z]{1,2}\d[A-Z\d]?[ ,-]*\d ?[A-Z]{2}|[A-Z]\d[A-Z][ -]?\d[A-Z]\d"
    r"|(?i:p\.? ?o\.? box) \d[\d-]*)\b"
)
_STREETS = "street|road|avenue|boulevard|lane|terrace|crescent|parkway|st|rd|ave|blvd"
_EVERYDAY_STREETS = (
    "drive|way|close|court|place|square|circle|grove|gardens|hill|park|row|view|walk|mews|trail"
    "|highway|plaza|loop|rise|green|crossing|heights|parade|approach|bend|wharf|quay|yard"
    "|croft|vale|ridge|pike|path|cove|alley|causeway|esplanade|promenade|cottages|villas"
)
# The first that fits holds. Besides these: A a known address, n a number, y a year or a round
# number, z five digits, o an ordinal, c a code or a unit, m a day or a month, C another word
# with a capital, l one without, and x talk.
_SORTS = regex.compile(
    rf"""(?<S>(?=\p{{Lu}})(?i:{_STREETS})) | (?<s>{_STREETS})
    | (?<W>(?=\p{{Lu}})(?i:{_EVERYDAY_STREETS})) | (?<w>{_EVERYDAY_STREETS})
    # Streets that come before their names, and those that hold them.
    | (?<F>Rue|Rua|Via|Viale|Calle|Carrera|Avenida|Paseo|Piazza|Jalan|Chemin|Camino|Route)
    | (?<K>Broadway|\p{{Lu}}\p{{Ll}}{{2,}}(?:stra(?:ss|ß)e|straat|weg|laan|gracht|platz|allee|gasse
        |gatan|vägen|veien|vej|gade))
    # Buildings, and their parts.
    | (?<B>Cottage|House|Farm|Lodge|Manor|Mansions|Towers?|Estate|Works|Apartments)
    | (?<U>(?i:apartment|apt|flat|suite|unit|floor|level|building|block|plot|lot|sector|house))
    | (?<N>(?i:number|zip|code|postcode))
    # What leads up to a place, and what joins the words of its name.
    | (?<p>(?i:at|to|from|outside)) | (?<i>(?i:it['’]s|that['’]s|is|still)) | (?<I>in)
    | (?<h>(?i:i['’]m|(?:we|they|you)['’]re|s?he['’]s|am|are))
    | (?<j>of|the|upon|de|del|des|du|la|da|di|slash)""",
    regex.VERBOSE,
)
_SHAPES = regex.compile(
    "|".join(
        f"(?:{shape})"
        for shape in (
            r"(?:[nyz] )*(?:[nyz] |(?<![mIl] )[nyz],|o )"
            r"(?:[CWSFBcmo] |(?<=[CW] )l ){1,5}[SWs]",  # 9 Ash Road
            r"(?:[nyz] )*[nyz][ ,](?:[lwo] ){1,3}[SWs]",  # 9 ash road
            r"(?<=p )(?:[nyz] )+(?:l ){1,2}w",  # at 9 elm walk
            r"(?:[nyz] )+(?:[FS] (?:j )*[CFn]|K)",  # 19 Rue Cler
            r"(?:F (?:[jC] ){0,3}C|K)[ ,](?:N )?n(?! [lx])",  # Calle Mayor 15
            r"(?:C )+[SW](?:,(?:U )?N)? n(?! [lxm])",  # Ash Road, number 9
            r"[UB] (?:N )?[nyz],(?:U n|C[ ,][CWSB])",  # plot 44, Adeola Odeku
            r"[nyz](?: [CW])+,U [nyc]",  # 200 Park, suite 5
            r"(?:C )+B,(?:[CW] )+[SW]",  # Rose Cottage, Mill Lane
            r"(?:C )*C,(?:C )*C[ ,]z",  # Austin, Texas 78701
            # A number and a name, where a place is likely: at 118 Kingsway.
            r"(?:(?<=^|[pi] (?:N )?|\.)n|(?<=\?(?:[xip].)*|h p )[nyz]|(?<=p )y(?= C C))"
            r"(?: [CW])+(?! [lwn])",
        )
    )
)
_PART = r"(?:(?:i )?I )?(?:[CWSBFKUNcz]|j C|[ny](?<!I .)(?! [lxm])|o(?= U)|(?<=,)l(?! ))"
_AROUND = regex.compile(
    # The flat and the building before it, and the town after it.
    r"(?:(?:[CW] ){1,3}[BWS],|(?:o U|[UB] (?:N )?[ny]|n(?= j))[ ,](?:[pj] )?)+(?=A)"
    rf"|(?<=A[ ,]){_PART}(?:[ ,]{_PART})*"
    r"|(?<=A,x,)n(?! )"  # a correction: 88 Oak Street, sorry, 86
)
_MORE = regex.compile(rf"(?:[xiI].)*?(?<more>(?=.*[CUWS]){_PART}(?:[ ,]{_PART})*).")
_NUMBERS = regex.compile(
    r"(?<z>\d{5})|(?<y>(?:19|20)\d\d|\d+00|\d+,\d+)|(?<o>.+(?:st|nd|rd|th)|second)"
    r"|(?<n>\d[\d/-]*[a-z]?|\p{L}+)"
)
_WHERE = regex.compile(r"\b(?:where|location|place)\b")


def claim(dialogue: Dialogue, words: Vocabulary) -> None:
    for match in _POSTCODE.finditer(dialogue.text):
        dialogue.claim(dialogue.words_in(match.span()), "address")
    _claim(dialogue, _SHAPES, _shape(dialogue, words))


def claim_rest(dialogue: Dialogue, words: Vocabulary) -> None:
    """What belongs to a known address: the flat, the town, and its street when named again."""
    tokens, kinds = dialogue.tokens, dialogue.kinds
    if "address" not in kinds:
        return
    _claim(dialogue, _AROUND, _shape(dialogue, words))
    shape, is_open = _shape(dialogue, words), False
    for sentence in dialogue.sentences:
        said = dialogue.said(sentence)
        if cues.GO_ON.fullmatch(said) or (len(sentence) <= 3 and cues.TOWN.search(said)):
            continue
        more = _MORE.fullmatch(shape, 2 * sentence.start, 2 * sentence.stop) if is_open else None
        if more and not dialogue.is_question(sentence) and not cues.has_cue(said):
            dialogue.claim(_words(more.span("more")), "address")
        is_open = kinds[sentence[-1]] == "address"
    known = {token.word for token, kind in zip(tokens, kinds, strict=True) if kind == "address"}
    known -= cues.CHAT
    for at, (name, street) in enumerate(itertools.pairwise(tokens)):
        if name.is_capitalised and name.word in known and is_street(street):
            dialogue.claim((at, at + 1), "address")


def is_street(token: Token) -> bool:
    match = _SORTS.fullmatch(token.text)
    return bool(match and match.lastgroup in ("S", "s", "W", "K"))


def _claim(dialogue: Dialogue, pattern: regex.Pattern[str], shape: str) -> None:
    for match in pattern.finditer(shape):
        dialogue.claim(_words(match.span()), "address")


def _words(span: tuple[int, int]) -> range:
    return range(span[0] // 2, (span[1] + 1) // 2)


def _shape(dialogue: Dialogue, words: Vocabulary) -> str:
    """A question that asks where ends in "?"."""
    parts = []
    for sentence in dialogue.sentences:
        for at in sentence:
            token, kind = dialogue.tokens[at], dialogue.kinds[at]
            if kind:
                parts.append("A" if kind == "address" and not token.is_mark else "x")
            else:
                parts.append(_sort(token, at == sentence.start, words))
            parts.append(" " if token.gap in ("", "-", ".") else ",")
        parts[-1] = "?" if _WHERE.search(dialogue.said(sentence)) else "."
    return "".join(parts)


def _sort(token: Token, opens_sentence: bool, words: Vocabulary) -> str:
    word = token.word
    if match := _SORTS.fullmatch(token.text):
        return str(match.lastgroup)
    if token.gap == "-" and word in ("on", "by", "under"):  # Stoke-on-Trent
        return "j"
    if forms.is_price_or_time(token) or forms.CLOCK.fullmatch(word):
        return "x"
    if forms.is_numeral(token, words):
        return str(match.lastgroup) if (match := _NUMBERS.fullmatch(word)) else "c"
    if forms.is_month(token, words) or forms.is_of_a_time(token):
        return "m"
    is_talk = word in cues.CHAT or word in words.common or word in words.units
    if token.is_capitalised and not (is_talk and (opens_sentence or word in cues.TALK | {"ok"})):
        return "c" if token.text.isupper() or word in words.units else "C"
    return "x" if is_talk or f"{word}s" in words.units else "l"

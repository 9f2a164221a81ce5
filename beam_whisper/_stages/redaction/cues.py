"""The phrases that ask for a detail or announce one, and the talk around an answer.

Patterns are matched against words in lower case, with single spaces and no punctuation.
"{e<=1}" lets a letter differ, since Whisper mishears questions too: "your past word".
"""

import regex


def _any_of(phrases: str) -> regex.Pattern[str]:
    """A comma or a line's end parts the phrases, each of which is a pattern of whole words."""
    parts = regex.split(r",\s|\n", phrases.strip())
    return regex.compile(rf"(?<!\S)(?:{'|'.join(part.strip() for part in parts)})(?:'s)?(?!\S)")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# In the order in which they claim words.
KINDS = {
    "birthdate": _any_of(r"""
        (?:date|day|month|year)s? of (?:\w+ )?birth, birth ?(?:date|year|month), d[. ]?o[. ]?b
        birthdays?(?! (?:present|gift|party|cake|card|treat|sale|dinner))
        (?<!(?:where|city|town) .*)born, dat[ae] (?:(?:of|a) )?b[ie]rth
        (?:turns?|turn(?:ed|ing)|\w+'ll be|will be) \d\d?(?= on )
        nacimiento, nac[ií]ó?, geburts(?:datum|tag), geboren, naissance, née? le, nascita
        nat[oa] il
        nascimento, nasci, geboortedatum, fødselsdato, født"""),
    "secret": _any_of(r"""
        pa(?:ss ?word){e<=1}s?, pass ?(?:phrase|key)s?, passcode(?= is \p{L})
        wi ?fi pass, ma(?:iden){e<=2} name, maiden
        name before (?:\w+ ){0,2}marri\w+
        (?:code|safe|secret|security|magic|unlock|access|verification|recovery) ?(?:word|phrase)
        (?:network|wi ?fi|wireless|wpa2?|security|recovery) key, seed phrase
        memorable \w+, (?:secret|security) (?:name|place|date)
        (?:security|secret|challenge|recovery|verification) (?:question|answer)s?
        (?:first|childhood) (?:pet|dog|cat|car|school|teacher|job|employer|boss|concert)(?:'s name)?
        (?:childhood|your) best friend
        (?<=(?:your|security) (?:.* )?)favou?rite (?!(?:the|is|one|of)\b)\w+(?: team)?
        (?:pet|dog|cat)'?s name, nickname
        name of (?:your|my) (?:\w+ )?(?:pet|dog|cat|school|friend)
        (?:father|mother)'s (?:middle|first) name
        (?:place|city|town) of birth, birth ?place, (?:where|city|town) (?:\w+ ){1,4}born
        home ?town
        (?:street|town|city|where) (?:\w+ ){1,3}gr[eo]w up(?: on| in)?, mascot
        word (?:that )?(?:you|i|we) (?:chose|set|gave|picked)(?: up| us| me| you| them)?
        as a child, your childhood, honeymoon, (?:sibling|brother|sister|child)'s (?:\w+ )?name
        (?:what|which) (?:\w+ ){0,2}school
        (?:city|town|where) (?:did you|did your \w+|where your? ?\w*) (?:\w+ )?(?:meet|met|marr\w+)
        (?:city|town|street|road) (?:that )?you lived (?:on|in)
        ^(?:and )?favou?rite \w+(?: \w+)?$
        contraseña, passwort, kennwort, mädchenname, mot de passe, jeune fille, senha
        wachtwoord
        adgangskode, parola d'ordine"""),
    "email": _any_of(r"""
        e ?mail(?: address| id)?, (?<=(?:my|your) )(?:g ?mail|hotmail)
        correo(?: electrónico)?, courriel, mailadres(?:se)?
        (?:dirección de|adresse|indirizzo) (?:e ?)?(?:mail|correo)"""),
    "address": _any_of(r"""
        (?<!\b(?:e?mail|web|ip|me|to|will|can|we|i'll) )address(?! (?:that|this|the|your|it)\b)
        post(?:al)? ?code, zip(?: ?code)?, (?<=billing )sip, (?:eir|air) ?code
        (?:house|flat|apartment|street|unit) (?:number|name)
        (?:live|lives|living|reside|resides|staying) (?:at|on)
        where (?:\w+ ){1,3}(?:live|living|reside)
        where (?:\w+ ){1,4}(?:deliver|ship|post)(?:ed|ped)?
        ^(?:and )?(?:the|your) (?:city|town|street|county|state)$
        (?:which|what) street, ^street$, dirección, domicilio, código postal, vivo en la, adresse
        anschrift
        postleitzahl, code postal, j'habite au, indirizzo, endereço, morada, adres, postnummer"""),
    "number": _any_of(r"""
        numbers?(?! of\b), digits?, pin, (?:pass)?code, cv[vc]2?, otp, ssn
        social(?: security)?, iban
        routing, i\.?d, reference, extension, expir(?:y|ation)(?: date)?
        card (?:\w+ )?expires?, serial
        (?:last|first) (?:three|four|five|six|[3-6])(?! (?:days|weeks|months|years|payments))
        on the (?:back|reverse), (?:three|four|[34]) on the front, valid (?:until|thru|through)$
        signature (?:strip|panel), licen[cs]e, passport, plate
        registration, reg
        national insurance, medica(?:re|id), vin, user ?name
        (?:card|account|one) (?:\w+ )?end(?:s|ing)?(?: in| with)?
        (?:text|texted|sent) (?:\w+ ){0,6}(?:read|say), read (?:it|that|them) (?:out|back)
        cédula, dni, nie, rut, curp, documento, número, cpf, \w*nummer, numéro, numero, codice
        código, bsn"""),
    "name": _any_of(r"""
        (?:your|his|her|their|what|whose|the|a|holder's) name(?! of\b)
        (?:first|last|full|family|given|middle|second) name
        ^(?:and )?name, surname, forename, spell(?:ed|t|ing)?
        who (?:am i|are we) (?:speaking|talking)
        who(?:'s| is) (?:calling|speaking|this|the (?:\w+ )?(?:holder|patient|cardholder))
        (?:su|tu) nombre, apellidos?, ihr name, nachname, votre nom, cognome, seu nome, uw naam"""),
}
# Things that have a number. They count only in a plain request, as they have a balance too.
HOLDERS = _any_of("account, card, phone, mobile, cell, policy, membership, (?:call|reach) you")
HOLDER_REQUEST = _any_of(r"""
    (?:which|what)(?: \w+)?$
    (?:what is|what's|confirm|verify|have|get|take|me) (?:your|the)(?: \w+)?$
    (?:where|how) can (?:i|we)$""")

_IN_A_PROMPT = _words("""a and now the your my okay so first second third last lastly finally next
full home billing please also then just for verification security purposes name of in on""")
OFFER = _any_of("give, spell, here's, here is, read")
CHANGE = _any_of("set, reset, changed?, updated?")
AGREEMENT = _any_of("^(?:yes|yeah|yep|correct|that's)")
CORRECTION = _any_of("^(?:no|sorry|actually|wait|or|(?:what|how) about), i mean")
GUESS = _any_of("maybe, probably, try, think")
STALLING = _any_of(r"""
    hang on, hold on, wait, moment, let me, let's see, bear with, remember, recall, think, wrote
    written, somewhere, what, which, why, how, need, security, sure, ago, you, your
    it's (?:on|in) (?:the|my)""")
REQUEST = _any_of(r"""
    what, which, confirm, verify, give, tell, read, spell, provide, state, repeat, enter, say
    please
    (?:i|we)(?:'ll|'d| will| just| also| do)* (?:need(?! to)|take|ask), to (?:ask|take|get)
    (?:can|could|may) (?:i|we) (?:\w+ )?(?:have|get|take|ask), here's, here is, start with
    question""")
NO_REQUEST = _any_of(r"""
    ^thanks? (?:you )?for \w+ing, how (?:much|many|long|often), balance
    (?:never|don't|not) (?:\w+ ){0,2}(?:ask|give|share|tell), (?:hard|easy) to spell""")
ACTION = _any_of(
    r"chang\w+, reset\w*, updat\w+, forg[eo]t\w*, receive\w*, get (?:the|our|an|my), check your"
)
OPEN_QUESTION = _any_of("what, which, new, confirm")
OTHER_QUESTION = _any_of(r"""
    ^(?:(?:and|so|now|okay) )*(?:what|when|where|which|why|who|how) (?!about)\S+ \S+ \S+
    anything else""")
# Asks for what was just spoken of: "I forgot my password." "What do you think it is?"
ASKS_BACK = _any_of(r"""
    what (?:\w+ ){0,4}it (?:is|was|be|\w+ be), what(?:'s| is| was) (?:it|that)$
    what (?:did|have|are) you (?:try|tried|trying|put|putting|typed?|typing|used?|using|set)""")
ENTERED = _any_of("tried, trying, used?, using, put, typed?, typing, entered, chose, picked")
GO_ON = regex.compile(r"(?:(?:yes|yeah|yep|okay|ok|right|sorry|and|then|uh|huh|mm|hmm|go on) ?)+")
CLARIFYING = _any_of("^(?:is (?:it|that)|do you mean|you mean)")
AMOUNT = _any_of("""
    how (?:much|many|old|long|far|big), amount, total, balance, price, cost, income, salary, rent
    fee, quantity, weight, height, age, mileage, reading, time, date, when""")
# Though "to" may be a misheard 2, and "and" a pause between digits.
RANGE = regex.compile(r"(?:between|from|takes?|within|in|about|allow) \d\d? (?:to|and) \d\d?")
OF_AN_EMAIL = _any_of(r"at, dot, \w*mail")
TOWN = _any_of("city, town, suburb, county, state, ^in$")
EXPIRY = _any_of(r"expir\w+, valid, date")
SECURITY_QUESTIONS = _any_of(r"(?:security|secret|challenge|recovery) questions?")
OVER = _any_of("passed, done, that's all, thanks?, answered")
LENGTH = _any_of(r"(?:least )?\S+ (?:characters|letters)")  # "it must be 8 characters"
NO_QUIZ = _any_of(r"how, else, help, would, want, call(?:ing)?, when")
YES_OR_NO = _any_of("^(?:and )?(?:do|did|have|has|is|are|was|would)")
BEFORE_A_LABEL = _any_of("(?:try|with|^is) (?:the|your)$")  # "log in with the password otter"
PART = _any_of("""
    year, month, day, city, town, state, county, country, street, road, flat, apartment, unit
    first, second, third, fourth, fifth, sixth, last, next, rest, after, letter, character""")
REFUSAL = _any_of(r"""
    (?:don't|do not|can't|cannot|haven't) (?:\w+ )?(?:know|have|remember|recall|find|got)
    no idea
    forg[eo]t\w*, rather not""")
# What comes between a cue and its value: "the password on the account is".
LINK = regex.compile(
    r"(?:(?:on|for|of|to|with|at|in|that|which|i|i'm|we|you|they|he|she)"
    r"(?: (?!(?:and|but|so|because|if|when) )\S+){0,6}? |again |here |now |then )?"
    r"(?:is|was|are|as|(?<!(?:\S+ ){4})to(?! be)|(?:will|would|should|must|might|used to) be"
    r"|(?:has )?(?:always )?been|reads|says|it's|that's|(?:i|we) (?:put|used?|chose|typed)"
    r"|es|era|ist|lautet|est|c'est|è|é|er)(?!\S)"
)
# What comes right before a value inside other talk: "I think it's".
LEAD = _any_of(r"""
    it's(?! (?:on|in) (?:the|my)), that's
    (?:it|that|this|answer|name|\w*word|one|mine|he|she) (?:is|was|says)
    (?:would|should|might|must|will) be, is it
    that'd be, that'll be, called, named, (?:live|living|i'm|we're|am|are) (?:at|in|on)
    under
    (?:born|up) (?:in|on), went (?:to|with), i (?:used|use|chose|put|had|drove|typed?|said|tried)
    (?:set|reset|changed?) it to, put(?:ting)? in, using, typing, enter(?:ed|ing)
    try, i'm, i am, (?:what|how) about""")

# "4821, that's the PIN".
NAMED_AFTER = regex.compile(r"(?<= )(?:is my|was my|that's (?:my|the|your))(?: \w+)?$")
# What comes between a value and its cue: "is 3317 still the last four".
GIVEN_FIRST = regex.compile(r"(?:(?:is|was|are|still|being|as|for|should be) )+(?:the|my|your)$")
# Gives the value of what was just spoken of: "I set up a password, I think it was".
REFERS_BACK = regex.compile(
    r"^(?:(?:and|but|so|then|yeah|now|i think|i believe|i'm pretty sure) )*"
    r"(?:it's|it (?:is|was|says|(?:should|might|would) be)|mine's|(?:mine|his|hers) (?:is|was)"
    r"|the (?:new|old) one(?:'s| is| was)"
    r"|(?:they|you)(?:'ve got| have| had)(?: it as)?|i (?:said|typed|entered|gave them)"
    r"|i (?:made it|(?:re)?set it to|changed it to|chose|picked))(?= )"
)

# A clause with one of these is talk, and no bare answer.
TALK = _words("""i i'm i'll i've i'd me my you you're you've you'll your we we'll we're we've our
us it it's that that's this there there's here they he she is was are were will would can could do
does did have has don't let let's how what when where why""")
# No answer is made of these alone.
CHAT = TALK | _words("""a an the and or but so then to of in on at for with as if be just yes yeah
yep yup no nope not ok okay oh ah um uh er erm hmm mm mhm huh well right alright all sure certainly
absolutely course fine good great lovely perfect brilliant excellent wonderful awesome cool thanks
thank please sorry pardon hello hi bye goodbye hang hold wait bear moment second sec minute see
think believe guess maybe probably actually now again go ahead got problem worries take time much
very correct exactly indeed sir madam ma'am still same too also matches verified confirmed done
noted understood passed found sent checks match both grand smashing super fantastic cheers ha says
reads ready easy gosh god goodness dear wow oops hey anyway which
sí claro es el la gracias ja ist danke oui c'est merci sim è é""")
# After "my password is", these begin a remark on it, and not the password.
STATES = _words("""not no never wrong incorrect invalid correct right fine expired expiring locked
blocked reset changed changing updated different same still too being going working required
needed missing lost weak strong case sent saved out full already also now on in for about what
where something broken down rejected listed spelled spelt due valid been get log sign access
continue make verify confirm""")


def is_prompt(said: str) -> bool:
    """It only names a detail, and so asks for it: "and your postcode"."""
    others = said
    for pattern in (*KINDS.values(), HOLDERS):
        others = pattern.sub("", others)
    return others != said and set(others.split()) <= _IN_A_PROMPT


def has_cue(said: str) -> bool:
    return any(pattern.search(said) for pattern in KINDS.values())

"""Whisper's languages, and the ways in which people name them."""

import difflib

from beam_whisper._core.errors import UsageError

_TABLE = """
en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese
pt:portuguese tr:turkish pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian
id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian el:greek ms:malay
cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai ur:urdu hr:croatian
bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak te:telugu
fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian
mk:macedonian br:breton eu:basque is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian
kk:kazakh sq:albanian sw:swahili gl:galician mr:marathi pa:punjabi si:sinhala km:khmer sn:shona
yo:yoruba so:somali af:afrikaans oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi
gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian_creole ps:pashto
tk:turkmen nn:nynorsk mt:maltese sa:sanskrit lb:luxembourgish my:myanmar bo:tibetan tl:tagalog
mg:malagasy as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese
su:sundanese yue:cantonese
"""
LANGUAGES = dict(entry.split(":") for entry in _TABLE.split())
WITHOUT_SPACES = frozenset({"bo", "ja", "km", "lo", "my", "th", "yue", "zh"})
# Whisper spells these scripts almost byte by byte.
TOKEN_HUNGRY = frozenset(
    {"am", "as", "bn", "bo", "el", "fa", "gu", "hi", "hy", "ka", "km", "kn", "lo", "ml", "mr"}
    | {"my", "ne", "or", "pa", "ps", "sa", "sd", "si", "ta", "te", "th", "ur", "yi"}
)
_OTHER_NAMES = {
    "burmese": "my",
    "castilian": "es",
    "cmn": "zh",
    "farsi": "fa",
    "fil": "tl",
    "filipino": "tl",
    "flemish": "nl",
    "haitian": "ht",
    "iw": "he",
    "jv": "jw",
    "mandarin": "zh",
    "moldovan": "ro",
    "nb": "no",
    "panjabi": "pa",
    "sinhalese": "si",
}
_CODES = {code: code for code in LANGUAGES} | {n: c for c, n in LANGUAGES.items()} | _OTHER_NAMES


# Whisper mistakes these for each other, so one of them never follows another unasked.
_CONFUSED = """
bs-hr-sr-sl cs-sk da-nn-no hi-ur-sd-pa id-jw-ms-su yue-zh gl-pt gl-es de-lb-yi af-nl be-ru fa-tg
lo-th bg-mk fr-oc-br as-bn mr-ne-sa-hi az-tr-tk
"""
# The regions and scripts of Chinese, by the tag that stands for their way of writing.
_CHINESE = {"cn": "zh-CN", "sg": "zh-CN", "hans": "zh-CN", "tw": "zh-TW", "hant": "zh-TW"}
_CHINESE |= {"hk": "zh-HK", "mo": "zh-HK"}


def language_code(name: str) -> str:
    """Whisper's code for `en`, `EN`, `eng`, `en-US` or `English`."""
    spelled = _spelled(name)
    first = spelled.partition("_")[0]
    code = _CODES.get(spelled) or _CODES.get(first) or _by_three_letters(first)
    if code:
        return code
    close = difflib.get_close_matches(spelled, _CODES, n=1) if len(first) != 3 else []
    hint = f"Did you mean {close[0]!r}?" if close else "Give a code such as en, or a name."
    raise UsageError(f"Whisper has no language {name!r}. {hint}")


def language_name(code: str) -> str:
    return LANGUAGES[code].replace("_", " ").title()


def tags(names: str) -> str:
    """One spelling for a list of languages: codes in order, and for Chinese its script."""
    found = set()
    for name in names.strip(", ").split(","):
        code, parts = language_code(name), _spelled(name).split("_")
        scripts = [_CHINESE[part] for part in parts if part in _CHINESE and code == "zh"]
        found.add(scripts[0] if scripts else code)
    return ",".join(sorted(found))


def codes(listed: str | None) -> tuple[str, ...]:
    """Whisper's codes in what `tags` gave."""
    return tuple(tag.partition("-")[0] for tag in listed.split(",")) if listed else ()


def confused_with(code: str | None) -> set[str]:
    groups = (group.split("-") for group in _CONFUSED.split())
    return {other for group in groups if code in group for other in group}


def _spelled(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _by_three_letters(code: str) -> str | None:
    if len(code) != 3:
        return None
    import pycountry  # slow to import

    found = pycountry.languages.get(alpha_3=code) or pycountry.languages.get(bibliographic=code)
    return _CODES.get(getattr(found, "alpha_2", ""))

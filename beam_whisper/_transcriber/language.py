"""Which language a window is in. A change takes strong evidence, so that none flickers."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_whisper._aligner.findings import Findings, Query
from beam_whisper._aligner.local import NoAligner
from beam_whisper._audio.window import FRAME_SECONDS, MIN_STRETCH, Window
from beam_whisper._core import languages
from beam_whisper._core.errors import JobError, RecordingError, UsageError
from beam_whisper._core.families import Detection
from beam_whisper._core.settings import Settings
from beam_whisper._server.protocol import Reply, Request
from beam_whisper._transcriber import speech_check, timing
from beam_whisper._transcriber.fallback import Decoder
from beam_whisper._transcriber.inference import Inference

_NEVER = 100.0
_SWITCH_ODDS = math.log(20)
_UNKNOWN_ODDS = math.log(5)  # for a language that the model lacks, over its likeliest own
_ENOUGH_SECONDS = 6  # with less speech, a switch needs longer odds
# Whisper learnt these from mislabelled English, and hears them in accents and in noise.
_OVERRATED = {"cy", "haw", "jw", "la", "mi", "nn"}
_SETTLED = 0.9
_FOREIGN = 0.6  # the aligner's probability at which a stretch is looked into
_SURELY_FOREIGN = 0.9
# The warning for speech in a language that the model does not have.
NOT_KNOWN = {
    code: f"This is in {languages.language_name(code)}, which the model does not know."
    for code in languages.LANGUAGES
}


@dataclass(frozen=True)
class Guess:
    language: str | None
    reply: Reply | None = None  # the window's text, if that came along
    probability: float = 1.0
    is_told: bool = True  # False if the model does better to choose for itself
    findings: Findings | None = None  # if the aligner alone named it: has the stretches' too


def guess(window: Window, expected: str | None, settings: Settings, inference: Inference) -> Guess:
    """By the served model if it names languages, else by the aligner."""
    family = inference.family()
    handicaps = _penalties(speech_check.sure_seconds(window), expected, settings, family.languages)
    named = None
    if family.detection is Detection.NAMES:
        request = Decoder(inference, settings, expected, tells_language=False).request(window)
        reply = _identified(replace(request, identify=True, handicaps=handicaps), inference)
        with contextlib.suppress(UsageError):
            named = languages.language_code(reply.language or "")
        if reply.text is not None or reply.language_probability is not None:
            text = None if reply.text is None else reply
            return Guess(named, text, reply.language_probability or 1)
        # A stock server takes no logit bias, so the aligner must confirm an unexpected language.
        if named and named not in handicaps:
            return Guess(named)
    allowed = languages.codes(settings.language)
    must_tell = bool(named or allowed) or family.detection is Detection.NONE
    try:
        findings = inference.inspect(Query(window.pcm, stretches=timing.stretches(window)))
    except NoAligner as error:
        choices = allowed or family.languages
        if family.detection is Detection.NONE and len(choices) > 1:
            message = f"{inference.model} cannot detect a language, so give --language. {error}"
            raise JobError(message) from error
        return Guess(expected or (choices[0] if allowed else named), is_told=must_tell)
    odds = findings.language_odds()
    best = _likeliest(odds, handicaps)
    if named:
        return Guess(best)
    return Guess(best, None, odds[best], must_tell or odds[best] >= _SETTLED, findings)


def divided(
    window: Window, whole: Guess, settings: Settings, inference: Inference
) -> list[tuple[Window, Guess]]:
    """The window's part in each language. What seems foreign among the rest must seem so alone."""
    assert whole.findings
    by_stretch = [whole.findings.language_odds(row + 1) for row in range(len(window.stretches))]
    handicaps = _penalties(0, None, settings)
    guesses = {whole.language: whole}
    spoken = np.full(len(window), whole.language, object)
    rows = itertools.groupby(range(len(by_stretch)), lambda n: _likeliest(by_stretch[n], handicaps))
    for code, run in ((code, list(run)) for code, run in rows):
        is_likely = max(by_stretch[row][code] for row in run) >= _FOREIGN
        if code != whole.language and is_likely and len(run) < len(by_stretch):
            frames = slice(window.stretches[run[0]][0], window.stretches[run[-1]][1])
            found = guess(window[frames], whole.language, settings, inference)
            guesses.setdefault(found.language, found)
            spoken[frames] = found.language
    if len(guesses) == 1:
        return [(window, whole)]
    return [(window[spoken == code], found) for code, found in guesses.items() if code in spoken]


def _identified(request: Request, inference: Inference) -> Reply:
    try:
        return inference.ask(request)
    except RecordingError as error:
        if error.reason == "server_crash":
            raise
        return Reply()  # some servers refuse the format that names the language


def detect(
    windows: Sequence[Window], hint: str | None, settings: Settings, inference: Inference
) -> tuple[Guess, dict[Window, Guess]]:
    """A channel's language by its first windows, and their guesses, whose texts can be reused."""
    votes: dict[str | None, float] = collections.defaultdict(float)
    guesses = {}
    for window in sorted(windows, key=speech_check.sure_seconds, reverse=True):
        seconds = speech_check.sure_seconds(window)
        expected = hint if seconds < _ENOUGH_SECONDS else None
        guesses[window] = found = guess(window, expected, settings, inference)
        votes[found.language] += found.probability * (seconds + 0.1)
        if found.probability >= _SETTLED:
            break
    winner = max(votes, key=votes.__getitem__)
    agreeing = {window: found for window, found in guesses.items() if found.language == winner}
    return replace(next(iter(agreeing.values())), reply=None, findings=None), agreeing


def foreign(
    window: Window, language: str | None, findings: Findings, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the stretches that seem to be in another language: an allowed one, or not."""
    allowed = languages.codes(settings.language)
    within, beyond = np.zeros((2, len(window)), bool)
    for row, (first, after) in enumerate(window.stretches, 1):
        odds = findings.language_odds(row)
        seconds = speech_check.sure_seconds(window[first:after])
        other = _likeliest(odds, _penalties(seconds, language, replace(settings, language=None)))
        if other == language or seconds < MIN_STRETCH * FRAME_SECONDS:
            continue
        if not allowed or other in allowed:
            within[first:after] = odds[other] >= _FOREIGN
        else:
            beyond[first:after] = odds[other] >= _SURELY_FOREIGN
    return within, beyond


def _penalties(
    seconds: float,
    expected: str | None,
    settings: Settings,
    known: Iterable[str] = languages.LANGUAGES,
) -> dict[str, float]:
    """What to take off each language's log-probability, as a logit bias."""
    allowed = languages.codes(settings.language)
    barred = (
        set(languages.LANGUAGES) - set(allowed) if allowed else languages.confused_with(expected)
    )
    odds = _SWITCH_ODDS if expected else _UNKNOWN_ODDS
    odds *= max(1, math.sqrt(_ENOUGH_SECONDS / max(seconds, 0.5)))
    others = set(languages.LANGUAGES) - ({expected} if expected else set(known))
    handicaps = dict.fromkeys(others, round(odds, 2))
    for code in _OVERRATED - {expected, *allowed}:
        handicaps[code] = round(handicaps.get(code, 0) + _SWITCH_ODDS, 2)
    return handicaps | dict.fromkeys(barred - {expected}, _NEVER)


def _likeliest(odds: Mapping[str, float], handicaps: Mapping[str, float]) -> str:
    return max(odds, key=lambda code: math.log(odds[code] + 1e-30) - handicaps.get(code, 0))

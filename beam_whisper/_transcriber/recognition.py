"""The work on one window: its language, its text, and a second try for what that leaves out."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from beam_whisper._aligner.findings import Findings, Query
from beam_whisper._audio.cutting import best_cut
from beam_whisper._audio.gain import evened
from beam_whisper._audio.window import Window, runs
from beam_whisper._core import languages
from beam_whisper._core.families import Detection
from beam_whisper._core.settings import Settings
from beam_whisper._core.turns import TURN_BREAK_SECONDS
from beam_whisper._transcriber import coverage, language, repeats, speech_check, timing
from beam_whisper._transcriber.fallback import PROBLEMS, Decoder
from beam_whisper._transcriber.hypothesis import Hypothesis
from beam_whisper._transcriber.inference import Inference
from beam_whisper._transcriber.language import Guess
from beam_whisper.transcript import TranscriptWarning

LEFT_OUT = "speech_left_out"
_NO_WORDS = "There is speech here that the model gave no words for."
_DOUBTFUL = "This may be whispering, singing or faint speech. It was too unclear to transcribe."
_OTHER_LANGUAGE = "This seems to be in a language not asked for, so its words are wrong or missing."
_MIN_RECOVERED_LOGPROB = -1.2


@dataclass(frozen=True)
class Recognised:
    hypotheses: list[Hypothesis] = field(default_factory=list)
    warnings: list[TranscriptWarning] = field(default_factory=list)

    def __add__(self, other: "Recognised") -> "Recognised":
        return Recognised(self.hypotheses + other.hypotheses, self.warnings + other.warnings)


@dataclass(frozen=True)
class Recogniser:
    inference: Inference
    settings: Settings
    expected: Guess  # the channel's language

    def recognise(self, window: Window, known: Guess | None = None) -> Recognised:
        parts = repeats.apart(window) if self.settings.detect_speech else [window]
        longest = self.inference.family().window_seconds
        parts = [piece for part in parts for piece in _no_longer_than(longest, part)]
        if len(parts) == 1:
            return self._recognise(window, known)
        return sum((self._recognise(part, None) for part in parts), Recognised())

    def _recognise(self, window: Window, known: Guess | None) -> Recognised:
        self.inference.count("windows")
        found = known or self.expected
        family = self.inference.family()
        # With a prompt, it costs Whisper a second pass to detect the language, and a model with
        # one language has nothing to choose. The aligner notices a change.
        is_dear = self.settings.prompt and family.detection is Detection.NAMES
        is_settled = (is_dear and self.inference.aligner_is_cheap) or len(family.languages) == 1
        if known is None and (self._not_known(found) or not is_settled):
            found = self._guess(window, self.expected.language)
        if found.findings is None:
            return self._heard(window, found, may_divide=True)
        parts = language.divided(window, found, self.settings, self.inference)
        return sum((self._heard(*part, may_divide=False) for part in parts), Recognised())

    def _guess(self, window: Window, expected: str | None) -> Guess:
        if len(languages.codes(self.settings.language)) == 1:
            return self.expected
        return language.guess(window, expected, self.settings, self.inference)

    def _decoder(self, found: Guess) -> Decoder:
        return Decoder(self.inference, self.settings, found.language, found.is_told)

    def _heard(self, window: Window, found: Guess, may_divide: bool) -> Recognised:
        if unknown := self._not_known(found):  # the model would invent words for it
            return Recognised([], [TranscriptWarning(LEFT_OUT, unknown, window.start, window.end)])
        hypotheses = self._decoder(found).decode(window, found.reply)
        return sum((self._check(each, may_divide) for each in hypotheses), Recognised())

    def _not_known(self, found: Guess) -> str | None:
        """What to warn of, if the model does not have this language."""
        if found.language is None or found.language in self.inference.family().languages:
            return None
        return language.NOT_KNOWN[found.language]

    def _check(self, hypothesis: Hypothesis, may_divide: bool) -> Recognised:
        window, result = hypothesis.window, Recognised()
        if hypothesis.problem:
            span = window.start, window.end
            result.warnings.append(
                TranscriptWarning(hypothesis.problem, PROBLEMS[hypothesis.problem], *span)
            )
        if not hypothesis.text:
            everything = np.full(len(window), self.settings.detect_speech)
            return result + Recognised([], _left_out(window, everything, _NO_WORDS))
        findings = self._inspect(hypothesis)
        if findings is None:
            return result + Recognised([hypothesis])
        if not self.settings.detect_speech:
            return result + Recognised([timing.aligned(hypothesis, findings)])
        within, beyond = language.foreign(window, hypothesis.language, findings, self.settings)
        gaps = coverage.gaps(hypothesis, findings, self.settings.task)
        if (
            may_divide
            and within.any()
            and (divided := self._divided(window, hypothesis.language, _grown(within, gaps)))
        ):
            return divided
        hypothesis = timing.aligned(hypothesis, findings)
        if self.settings.task == "transcribe" and coverage.is_reliable(findings):
            gaps |= coverage.skipped_turns(hypothesis)
        around_gaps = timing.aligned(hypothesis, findings, gaps) if gaps.any() else hypothesis
        if self.settings.task == "transcribe" and self._is_foreign(hypothesis, beyond):
            result.warnings.extend(_left_out(window, beyond, _OTHER_LANGUAGE))
            gaps &= ~beyond
        if not gaps.any():
            return result + Recognised([around_gaps])
        return result + self._filled(around_gaps, gaps, hypothesis)

    def _inspect(self, hypothesis: Hypothesis) -> Findings | None:
        settings, window = self.settings, hypothesis.window
        query = timing.query(hypothesis, settings.task)
        if settings.timestamps != "window":
            return self.inference.inspect(query, hypothesis.reply)
        has_turns = window.channel is not None or window.skips().max() >= TURN_BREAK_SECONDS
        if has_turns:
            return self.inference.inspect_if_able(query, hypothesis.reply)
        # Whisper skips whole sentences. With only one, the length of the text shows a loss.
        may_lack_speech = len(window.stretches) > 1 or coverage.is_suspect(hypothesis)
        if settings.detect_speech and (
            self.inference.aligner_is_cheap or settings.prompt or may_lack_speech
        ):
            return self.inference.inspect_cheaply(query, hypothesis.reply)
        return None

    def _is_foreign(self, hypothesis: Hypothesis, mask: np.ndarray) -> bool:
        """Asks about these frames alone: among others, a stretch's language is at times far off."""
        if mask.all() or not mask.any():
            return bool(mask.any())
        findings = self.inference.inspect_if_able(Query(hypothesis.window[mask].pcm))
        return not findings or findings.language_odds().get(hypothesis.language or "", 0) < 0.5

    def _divided(
        self, window: Window, spoken: str | None, foreign: np.ndarray
    ) -> Recognised | None:
        """Each language's part done alone, if the foreign one alone is heard as foreign too."""
        self.inference.count("rechecks")
        found = self._guess(part := window[foreign], spoken)
        if found.language == spoken:
            return None
        result = self._heard(part, found, may_divide=False)
        if foreign.all():
            return result
        rest = window[~foreign]
        return result + self._heard(rest, self._guess(rest, spoken), may_divide=False)

    def _filled(self, hypothesis: Hypothesis, gaps: np.ndarray, ungapped: Hypothesis) -> Recognised:
        """Sends the gaps again: alone, levelled, with no prompt, in their own language.

        `ungapped` is the same text, aligned as if there were no gaps.
        """
        self.inference.count("rechecks")
        plain = replace(self, settings=replace(self.settings, prompt=None))
        window = evened(hypothesis.window[gaps])
        found = plain._guess(window, hypothesis.language)
        if unknown := self._not_known(found):
            return Recognised([hypothesis], _left_out(hypothesis.window, gaps, unknown))
        decoder = plain._decoder(found)
        again = decoder.judge(window, found.reply or self.inference.ask(decoder.request(window)))
        if coverage.says_the_same(again, ungapped, gaps):
            return Recognised([ungapped])  # the words were only drawn out
        if not again.text and not speech_check.is_clear_speech(window):
            return Recognised([hypothesis])  # the gap was music or tones
        is_sure = statistics.fmean(again.logprobs or [0]) >= _MIN_RECOVERED_LOGPROB
        if not again.text or again.problem == "repetition" or not is_sure:
            return Recognised([hypothesis], _left_out(hypothesis.window, gaps, _NO_WORDS))
        findings = self.inference.inspect(timing.query(again, self.settings.task), again.reply)
        remaining = coverage.gaps(again, findings, self.settings.task, short_turns=False)
        again = timing.aligned(again, findings, remaining)
        words = coverage.new_words(again.words, hypothesis.words)
        more = [again.part(window, words)] if words else []
        return Recognised([hypothesis, *more], _left_out(window, remaining, _NO_WORDS))


def screened(
    window: Window, inference: Inference, recognise: Callable[[Window], Recognised]
) -> Recognised:
    """Recognises what of a window is speech, and warns only of likely speech in the rest."""
    if speech_check.is_clear_speech(window):
        return recognise(window)
    transcribe, likely = speech_check.no_speech_check(window, inference)
    found = recognise(window[transcribe]) if transcribe.any() else Recognised()
    times = window.times[likely]
    warnings = [
        warning
        for warning in found.warnings
        if warning.code != LEFT_OUT or ((warning.start <= times) & (times < warning.end)).any()
    ]
    warnings += _left_out(window, likely & ~transcribe, _DOUBTFUL)
    return Recognised(found.hypotheses, warnings)


def _no_longer_than(seconds: float, window: Window) -> list[Window]:
    if window.seconds <= seconds:
        return [window]
    cut = best_cut(window, len(window) // 4, len(window) * 3 // 4, len(window) // 2)
    return _no_longer_than(seconds, window[:cut]) + _no_longer_than(seconds, window[cut:])


def _grown(mask: np.ndarray, more: np.ndarray) -> np.ndarray:
    """With those runs of `more` that touch it."""
    grown = mask | more
    for start, end in runs(grown):
        grown[start:end] = mask[start:end].any()
    return grown


def _left_out(window: Window, mask: np.ndarray, message: str) -> list[TranscriptWarning]:
    parts = (window[start:end] for start, end in runs(mask))
    return [TranscriptWarning(LEFT_OUT, message, part.start, part.end) for part in parts]

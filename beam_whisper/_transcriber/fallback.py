"""Gets a window's text, checks it, and tries again in other ways if it is bad."""

from dataclasses import dataclass, replace

from beam_whisper._audio.cutting import best_cut
from beam_whisper._audio.window import Window
from beam_whisper._core import strings
from beam_whisper._core.errors import RecordingError
from beam_whisper._core.families import Detection
from beam_whisper._core.languages import TOKEN_HUNGRY
from beam_whisper._core.settings import Settings
from beam_whisper._server.protocol import Reply, Request
from beam_whisper._transcriber import speech_check, text, timing
from beam_whisper._transcriber.hypothesis import Hypothesis
from beam_whisper._transcriber.inference import Inference

# From the least harmful to the most.
PROBLEMS = {
    "token_limit": "The model reached its token limit, so words may be missing at the end.",
    "too_short": "The text is much shorter than the speech, so words may be missing.",
    "repetition": "The model kept repeating itself. The repeats were cut; words may be missing.",
    "no_text": "There seems to be speech here, but the model wrote nothing.",
}
_TEMPERATURES = (0.3, 0.6, 0.9)
_MAX_TOKENS = 440
_MIN_SPLIT_SECONDS = 6
_LETTERS_A_SECOND = (5, 28)  # ordinary speech has 13 to 20


@dataclass(frozen=True)
class Decoder:
    """Turns windows in one language into text."""

    inference: Inference
    settings: Settings
    language: str | None
    tells_language: bool = True  # False for a model that chooses for itself

    def request(self, window: Window) -> Request:
        """The token limit is about three times what speech needs, so that a loop ends early."""
        family = self.inference.family()
        # The run's settings were checked before, but this may be a manifest's, on any server.
        if problem := self.settings.problem_for(self.inference.model, family):
            raise RecordingError("bad_language", problem)
        # Canary refuses to translate English into English.
        as_spoken = self.language == "en" and family.detection is not Detection.NAMES
        per_second = 40 if self.language in TOKEN_HUNGRY else 14
        seconds = (window.seconds + window.speech_seconds) / 2
        is_aligned = self.settings.detect_speech or self.settings.timestamps != "window"
        return Request(
            window.pcm,
            max_tokens=min(_MAX_TOKENS, round(20 + per_second * seconds)),
            language=self.language if self.tells_language else None,
            task="transcribe" if as_spoken else self.settings.task,
            prompt=self.settings.prompt,
            # Barred from writing "[Music]", Whisper would write words for a tune.
            suppress=self.settings.detect_speech and speech_check.is_clear_speech(window),
            stretches=timing.stretches(window) if is_aligned else None,
        )

    def decode(self, window: Window, reply: Reply | None = None) -> list[Hypothesis]:
        """The best try, in parts if another cut did better. `reply` is a first try, if any."""
        whole = self.judge(window, reply or self.inference.ask(self.request(window)))
        return [
            replace(part, text=strings.without_loops(part.text))
            if part.problem == "repetition"
            else part
            for part in self._split_and_retry(whole, _TEMPERATURES)
        ]

    def judge(self, window: Window, reply: Reply) -> Hypothesis:
        spoken = text.spoken(reply.text or "")
        fewest, most = _LETTERS_A_SECOND
        letters, sure = text.letters(spoken), speech_check.sure_seconds(window)
        problem = None
        # People do repeat themselves, but no faster than they talk.
        if (reply.hit_limit or letters > most * window.speech_seconds) and strings.loops(spoken):
            problem = "repetition"
        elif reply.hit_limit and spoken:
            problem = "token_limit"
        elif self.settings.detect_speech and not spoken and speech_check.is_clear_speech(window):
            problem = "no_text"
        elif self.settings.detect_speech and sure >= 3 and letters < fewest * sure:
            problem = "too_short"
        language = self.language if self.tells_language else reply.language or self.language
        return Hypothesis(window, spoken, language, reply, problem)

    def _split_and_retry(
        self, whole: Hypothesis, temperatures: tuple[float, ...]
    ) -> list[Hypothesis]:
        window, frames = whole.window, len(whole.window)
        # Repeats in the text may be real or a loop. Decoding shorter parts tells which.
        repeats = strings.loops(whole.text)
        may_split = repeats or temperatures == _TEMPERATURES
        if not (whole.problem or repeats) or window.seconds < _MIN_SPLIT_SECONDS or not may_split:
            return [self._temperature_fallback(whole, temperatures)]
        cut = best_cut(window, frames // 4, frames * 3 // 4, frames // 2)
        halves = [half for half in (window[:cut], window[cut:]) if half.speech_seconds]
        tries = (self.judge(half, self.inference.ask_again(self.request(half))) for half in halves)
        parts = [part for half in tries for part in self._split_and_retry(half, temperatures[:-1])]
        if parts and not any(part.problem for part in parts):
            return parts
        # The parts did no better, so any repeats are taken for a loop.
        whole = replace(whole, problem=whole.problem or "repetition")
        return min(
            [self._temperature_fallback(whole, temperatures[2:])], parts or [whole], key=_badness
        )

    def _temperature_fallback(
        self, first: Hypothesis, temperatures: tuple[float, ...]
    ) -> Hypothesis:
        if first.problem is None:
            return first
        request, tries = self.request(first.window), [first]
        if first.problem == "token_limit" and request.max_tokens < _MAX_TOKENS:
            request = replace(request, max_tokens=min(_MAX_TOKENS, 2 * request.max_tokens))
            tries.append(self.judge(first.window, self.inference.ask_again(request)))
        for seed, temperature in enumerate(temperatures, 1):
            if tries[-1].problem is None:
                break
            # A prompt can be the very thing that the model is stuck on.
            warmer = replace(request, temperature=temperature, seed=seed, prompt=None)
            tries.append(self.judge(first.window, self.inference.ask_again(warmer)))
        return min(tries, key=lambda attempt: _badness([attempt]))


def _badness(parts: list[Hypothesis]) -> tuple[float, int]:
    """Seconds in doubt, weighted by harm; then the more distinct words, the better."""
    harm = sum(
        part.window.seconds * (1 + list(PROBLEMS).index(part.problem))
        for part in parts
        if part.problem
    )
    distinct = {word for part in parts for word in strings.units(part.text)}
    return round(harm, 1), -len(distinct)

"""Reads one recording and hands out the work on its windows. Only its reader changes it."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from beam_whisper._audio import silero_file
from beam_whisper._audio.decoder_pool import Decoders
from beam_whisper._audio.messages import End, Order, track_named
from beam_whisper._audio.window import Window
from beam_whisper._core import languages
from beam_whisper._core.progress import Progress
from beam_whisper._core.settings import Settings
from beam_whisper._transcriber import (
    assembly,
    language,
    packing,
    recognition,
    retiming,
    segments,
    speech_check,
)
from beam_whisper._transcriber.assembly import Part
from beam_whisper._transcriber.hypothesis import Hypothesis
from beam_whisper._transcriber.inference import Inference
from beam_whisper._transcriber.language import Guess
from beam_whisper.transcript import Audio, Transcript, TranscriptWarning

# A channel's language comes from its first windows: until one has this much speech, or this many.
_DETECTION_SPEECH_SECONDS = 10
_DETECTION_WINDOWS = 3

Detection = Future[tuple[Guess, dict[Window, Guess]]]


def order_for(audio: Audio, settings: Settings) -> Order:
    return Order(
        audio,
        channels=settings.channels,
        detect_speech=settings.detect_speech,
        track=track_named(settings.audio_track),
        language=languages.codes(settings.language),
    )


@dataclass(eq=False)
class Recording:
    audio: Audio
    settings: Settings
    inference: Inference
    submit: Callable[..., Future[Any]]  # takes a function and its arguments, and waits for room
    progress: Progress
    as_sentences: bool  # a stage may need word times within whole windows
    duration: float = 0.0
    first_channel: int | None = None  # as in `End`
    reported: float = 0.0  # the seconds that its windows will report as done
    parts: list[Future[Part]] = field(default_factory=list)
    warnings: list[TranscriptWarning] = field(default_factory=list)
    clip: Window | None = None  # its only window, if that waits to be packed
    detections: dict[int | None, Detection] = field(default_factory=dict)  # by channel

    def transcribe(self, decoders: Decoders) -> None:
        may_pack = self.settings.pack_short_clips and self.fixed_language
        held: dict[int | None, list[Window]] = collections.defaultdict(list)
        for window in self._windows(decoders, order_for(self.audio, self.settings)):
            own = held[window.channel]
            own.append(window)
            if may_pack and not self.parts and sum(map(len, held.values())) == 1:
                continue
            if self.fixed_language or window.channel in self.detections or _can_detect(own):
                self._send(held.pop(window.channel))
        rest = sorted(held.values(), key=lambda own: -sum(map(speech_check.sure_seconds, own)))
        if may_pack and rest and not self.parts and packing.is_packable(rest[0][0]):
            self.clip = rest[0][0]
            return
        for windows in rest:
            self._send(windows)

    def retime(self, decoders: Decoders, earlier: Transcript) -> None:
        groups = retiming.groups(earlier)
        order = retiming.order(order_for(self.audio, self.settings), groups)
        for window in self._windows(decoders, order) if groups else ():
            group = groups[window.channel].pop(0)
            self.parts.append(self.submit(self._retimed, window, group, earlier.language))
        for unplaced in filter(None, groups.values()):
            raise retiming.unplaceable(unplaced[0])

    def finish_clip(self, clip: Window, hypothesis: Hypothesis | None) -> None:
        """`hypothesis` is its share of a pack. With none, it is sent alone."""
        if hypothesis is None:
            self._send([clip])
            return
        done: Future[Part] = Future()
        done.set_result(Part(segments.phrases([hypothesis]), speech_seconds=clip.speech_seconds))
        self.parts.append(done)

    def transcript(self, parts: list[Part], model: str) -> Transcript:
        phrases = (
            replace(phrase, channel=self.first_channel) if phrase.channel is None else phrase
            for part in parts
            for phrase in part.phrases
        )
        found = segments.of_recording(
            phrases, self.as_sentences, with_words=self.settings.timestamps == "word"
        )
        return assembly.transcript(
            self.audio, self.settings, model, self.duration, parts, found, self.fixed_language
        )

    @property
    def fixed_language(self) -> str | None:
        codes = languages.codes(self.settings.language)
        return codes[0] if len(codes) == 1 else None

    def _windows(self, decoders: Decoders, order: Order) -> Iterator[Window]:
        if order.detect_speech:
            silero_file.path()  # a failure to fetch it is the job's, and no fault of this file
        with contextlib.closing(decoders.read(order)) as messages:
            for message in messages:
                if isinstance(message, End):
                    self.duration = message.duration or 0.0
                    self.first_channel = message.first_channel
                elif isinstance(message, Window):
                    yield message
                elif isinstance(message, TranscriptWarning):
                    self.warnings.append(message)

    def _send(self, windows: list[Window]) -> None:
        channel = windows[0].channel
        clear = list(filter(speech_check.is_clear_speech, windows))
        if clear and not self.fixed_language and channel not in self.detections:
            first = next(iter(self.detections.values()), None)
            self.detections[channel] = self.submit(self._detect_language, clear, first)
        for window in windows:
            self.reported += window.seconds
            self.parts.append(self.submit(self._recognised, window, self.detections.get(channel)))

    def _detect_language(
        self, windows: list[Window], other: Detection | None
    ) -> tuple[Guess, dict[Window, Guess]]:
        hint = other.result()[0].language if other else None
        return language.detect(windows, hint, self.settings, self.inference)

    def _recognised(self, whole: Window, detection: Detection | None = None) -> Part:
        speech_seconds = 0.0

        def recognise(window: Window) -> recognition.Recognised:
            nonlocal speech_seconds
            speech_seconds = window.speech_seconds
            expected, known = Guess(self.fixed_language), dict[Window, Guess]()
            if not self.fixed_language:
                expected, known = (
                    detection.result() if detection else self._detect_language([window], None)
                )
            recogniser = recognition.Recogniser(self.inference, self.settings, expected)
            return recogniser.recognise(window, known.get(window))

        found = recognition.screened(whole, self.inference, recognise)
        self.progress.report(seconds=whole.seconds)
        return Part(segments.phrases(found.hypotheses), found.warnings, speech_seconds)

    def _retimed(self, window: Window, group: retiming.Group, spoken: str | None) -> Part:
        return Part(retimed=retiming.retimed(window, group, spoken, self.settings, self.inference))


def _can_detect(windows: list[Window]) -> bool:
    fullest = max(map(speech_check.sure_seconds, windows))
    return len(windows) >= _DETECTION_WINDOWS or fullest >= _DETECTION_SPEECH_SECONDS

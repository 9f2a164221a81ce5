"""One call's recordings, from reading to results. A recording that fails, fails alone."""

import collections
import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from beam_whisper import _stages
from beam_whisper._audio.decoder_pool import CRASHED
from beam_whisper._core.errors import RecordingError, UsageError
from beam_whisper._core.settings import Settings
from beam_whisper._core.work import Work
from beam_whisper._stages.stage import Context
from beam_whisper._transcriber import assembly, packing, retiming, word_times
from beam_whisper._transcriber.assembly import Part
from beam_whisper._transcriber.fallback import Decoder
from beam_whisper._transcriber.inference import CalledOff, Counts, Inference
from beam_whisper._transcriber.recording import Recording, order_for
from beam_whisper._transcriber.resources import Resources
from beam_whisper.transcript import Failure, Transcript

_DECODER_ATTEMPTS = 2


@dataclass(eq=False)
class _Attempt:
    work: Work
    settings: Settings
    recording: Recording | None = None  # None if its audio is not needed
    errors: list[RecordingError] = field(default_factory=list)


class Batch:
    def __init__(self, resources: Resources) -> None:
        self.counts = Counts()
        self._resources = resources
        self._fatal: list[BaseException] = []

    def run(self, items: Sequence[Work], settings: Settings) -> list[Transcript | Failure]:
        try:
            readers = self._resources.readers
            attempts = list(readers.map(functools.partial(self._read, run=settings), items))
            self._pack([each.recording for each in attempts if each.recording])
            # The stages of one recording run while the windows of the next are under way.
            results = [readers.submit(self._result, each) for each in map(self._awaited, attempts)]
            return [result.result() for result in results]
        except BaseException as error:
            self._fatal.append(error)
            raise self._fatal[0] from self._fatal[0].__cause__

    def _read(self, work: Work, run: Settings, tries: int = 1) -> _Attempt:
        attempt = _Attempt(work, work.settings.in_effect() if work.settings else run)
        try:
            if not work.settings:  # no store has planned it, so the handler's arguments hold
                attempt.settings = run.for_audio(work.audio, self._resources.model)
        except UsageError as error:
            attempt.errors.append(RecordingError("bad_language", str(error)))
            return attempt
        with contextlib.suppress(CalledOff, RecordingError), self._noting(attempt.errors):
            self._start(attempt)
        if attempt.errors and attempt.errors[0].reason == CRASHED:
            if tries < _DECODER_ATTEMPTS:
                return self._read(work, run, tries + 1)
            attempt.errors[0].attempts = tries
        return attempt

    def _start(self, attempt: _Attempt) -> None:
        work, settings, stages = attempt.work, attempt.settings, _stages.wanted(attempt.settings)
        if work.earlier:
            lacks_words = any(not segment.words for segment in work.earlier.segments)
            context = self._context(attempt)
            needs_words = lacks_words and any(s.times_stored_words(context) for s in stages)
            if work.needs_only_stages and not needs_words:
                return
        else:
            needs_words = any(stage.needs_words(settings) for stage in stages)
        attempt.recording = recording = Recording(
            work.audio,
            replace(settings, timestamps="word") if needs_words else settings,
            self._inference(attempt.errors),
            functools.partial(self._submit, attempt.errors),
            self._resources.progress,
            as_sentences=settings.timestamps != "window"
            or any(s.needs_sentences(settings) for s in stages),
        )
        if work.earlier:
            recording.retime(self._resources.decoders, work.earlier)
        else:
            recording.transcribe(self._resources.decoders)

    def _pack(self, recordings: list[Recording]) -> None:
        alike = collections.defaultdict(list)
        for recording in recordings:
            if recording.clip is not None:
                alike[recording.settings].append((recording, recording.clip))
        packs = {}
        for settings, group in alike.items():
            decoder = Decoder(self._inference([]), settings, group[0][0].fixed_language)
            for indices in packing.plan([clip for _, clip in group]):
                members = [group[index] for index in indices]
                clips = [clip for _, clip in members]
                packs[self._submit([], packing.transcribe, clips, decoder)] = members
        for pack in concurrent.futures.as_completed(packs):
            self._raise_if_fatal()
            for (recording, clip), heard in zip(packs[pack], pack.result(), strict=True):
                recording.finish_clip(clip, heard)

    def _awaited(self, attempt: _Attempt) -> _Attempt:
        concurrent.futures.wait(attempt.recording.parts if attempt.recording else [])
        self._raise_if_fatal()
        return attempt

    def _result(self, attempt: _Attempt) -> Transcript | Failure:
        audio = attempt.work.audio
        try:
            if attempt.errors:
                raise attempt.errors[0]
            transcript = _stages.apply(self._transcript(attempt), self._context(attempt))
        except RecordingError as error:
            cause = error.reason, error.message, error.attempts
            return Failure(assembly.name(audio), audio.path, *cause, audio.metadata)
        if attempt.recording and attempt.settings.timestamps != "word":
            bare = tuple(replace(segment, words=()) for segment in transcript.segments)
            return replace(transcript, segments=bare)
        return transcript

    def _transcript(self, attempt: _Attempt) -> Transcript:
        audio, earlier, recording = attempt.work.audio, attempt.work.earlier, attempt.recording
        parts: list[Part] = [part.result() for part in recording.parts] if recording else []
        if earlier:
            self._resources.progress.report(seconds=earlier.duration)
            if recording:
                earlier = retiming.with_segments(earlier, [s for p in parts for s in p.retimed])
            return replace(earlier, transcribed_at=assembly.now(), metadata=audio.metadata)
        assert recording
        self._resources.progress.report(seconds=recording.duration - recording.reported)
        parts.append(Part(warnings=recording.warnings))
        return recording.transcript(parts, self._resources.model)

    def _context(self, attempt: _Attempt) -> Context:
        work, shared = attempt.work, self._resources
        order = order_for(work.audio, attempt.settings)
        made = work.earlier_settings if work.earlier else None
        time_words = functools.partial(word_times.added, self._inference(attempt.errors))
        sound = work.audio, shared.decoders, shared.client, order, time_words
        return Context(attempt.settings, made, shared.models, *sound)

    def _inference(self, errors: list[RecordingError]) -> Inference:
        return Inference(self._resources, self.counts, lambda: bool(errors or self._fatal))

    def _submit(self, errors: list[RecordingError], step: Callable, *arguments: Any) -> Future:
        if errors or self._fatal:
            raise CalledOff
        return self._resources.submit(self._noting(errors)(step), *arguments)

    @contextlib.contextmanager
    def _noting(self, errors: list[RecordingError]) -> Iterator[None]:
        """An error calls off the rest of its recording's work, or of the batch's, at once."""
        try:
            yield
        except RecordingError as error:
            errors.append(error)
            raise
        except CalledOff:
            raise
        except Exception as error:
            self._fatal.append(error)
            raise

    def _raise_if_fatal(self) -> None:
        if self._fatal:
            raise self._fatal[0]

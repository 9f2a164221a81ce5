"""The stage that takes personal details out of a transcript."""

import functools
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from beam_whisper._core import pinned
from beam_whisper._core.settings import Settings
from beam_whisper._stages.editing import Editor, edited
from beam_whisper._stages.redaction import times
from beam_whisper._stages.redaction.vocabulary import LANGUAGES, vocabulary
from beam_whisper._stages.stage import Context, ModelCache, Stage, TextContext
from beam_whisper.transcript import Redaction, Segment, Transcript, TranscriptWarning

_LOG = logging.getLogger(__name__)
_WARNING = "redaction_limited"
_KINDS_OF_0_2 = frozenset({"numbers", "emails", "names"})

_TimeWords = Callable[[Transcript, Collection[Segment]], tuple[Segment, ...]]


def redacted(
    transcript: Transcript,
    settings: Settings,
    earlier: Settings | None,
    models: ModelCache,
    time_words: _TimeWords | None = None,
) -> Transcript:
    if not settings.redact or (earlier and _basis(earlier) == _basis(settings)):
        return transcript
    kinds, languages = settings.redact.split(","), _languages(transcript, settings)
    if transcript.text or transcript.segments:
        from beam_whisper._stages.redaction import finding  # slow to import

        editor = finding.editor(kinds, vocabulary(languages), settings, models)
        transcript = _without_details(transcript, editor, settings, earlier, time_words)
    warnings = [warning for warning in transcript.warnings if warning.code != _WARNING]
    for message in _limits(languages, kinds, settings):
        models.get(message, functools.partial(_LOG.warning, message))  # once for a process
        warnings.append(TranscriptWarning(_WARNING, message, 0.0, transcript.duration))
    return replace(transcript, warnings=tuple(warnings))


def _apply(transcript: Transcript, context: TextContext) -> Transcript:
    earlier, time_words = context.earlier_settings, None
    if earlier and isinstance(context, Context):
        time_words = functools.partial(context.time_words, context)
    return redacted(transcript, context.settings, earlier, context.models, time_words)


STAGE = Stage(
    wanted=lambda settings: bool(settings.redact),
    apply=_apply,
    needs_audio=False,
    needs_words=lambda _: True,  # for the times of what is taken out
)


def _basis(settings: Settings) -> tuple[str | None, ...]:
    """A record is redacted again when this changes. Replacements count: one may put in a name."""
    return settings.redact, settings.name_model, pinned.hash_of(settings.replacements)


def _without_details(
    transcript: Transcript,
    editor: Editor,
    settings: Settings,
    earlier: Settings | None,
    time_words: _TimeWords | None,
) -> Transcript:
    """Words that are timed here only give the redactions' times, and are not kept."""
    given, edits = transcript.segments, list(editor(transcript.segments))
    # Only the words that were spoken can be timed: not a translation, or a text with marks in it.
    is_translated = settings.task == "translate"
    untimed = {given[edit.segment] for edit in edits if not given[edit.segment].words}
    if untimed and time_words and not (is_translated or transcript.redactions):
        transcript = replace(transcript, segments=time_words(transcript, untimed))
    result, changes = edited(transcript, editor, edits)

    found = [Redaction(text.strip("[]").lower(), start, end) for text, start, end in changes]
    settled = list(transcript.redactions)
    if earlier and _KINDS_OF_0_2.issuperset((earlier.redact or "").split(",")):
        found, settled = found + settled, []  # release 0.2 kept only the times of the words
    bare = [replace(segment, words=()) for segment in result.segments]
    found = times.covering(found, bare if is_translated else result.segments, transcript.duration)
    return replace(
        result,
        segments=tuple(
            new if old.words else without
            for old, new, without in zip(given, result.segments, bare, strict=True)
        ),
        redactions=tuple(sorted(settled + found, key=lambda each: (each.start, each.end))),
    )


def _languages(transcript: Transcript, settings: Settings) -> frozenset[str]:
    """Those of the text. An empty code stands for one that the server did not name."""
    if settings.task == "translate":
        return frozenset({"en"})
    return frozenset(s.language or transcript.language or "" for s in transcript.segments)


def _limits(languages: frozenset[str], kinds: Sequence[str], settings: Settings) -> Iterator[str]:
    for language in sorted(languages):
        named = f"the language {language!r}" if language else "an unknown language"
        if language not in LANGUAGES and {"numbers", "emails"} & set(kinds):
            yield (
                f"Redaction does not know the number words of {named}. "
                "Numbers and addresses that are written out in words may remain."
            )
        if language != "en" and {"birthdates", "addresses", "secrets"} & set(kinds):
            yield (
                f"Redaction knows few of the ways to ask for a detail in {named}. "
                "Dates of birth, street addresses and secrets may remain."
            )
        if language != "en" and "names" in kinds and not settings.name_model:
            yield f"Redaction finds names with a model for English. In {named}, some may remain."

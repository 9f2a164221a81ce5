"""Which segments are exported, and why the others are not."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from beam_whisper._core import record as records
from beam_whisper._core.errors import UsageError
from beam_whisper._core.record import Record
from beam_whisper._sinks.segments import touches
from beam_whisper._store import silencing
from pipelines._commands.evaluate import references, scoring

Segment = dict[str, Any]
_NOT_ABOUT_WORDS = ("other_tracks", "same_channels", "unnamed_channel")  # codes of warnings


@dataclass(frozen=True)
class Selection:
    """The fields are the flags of the same names."""

    min_logprob: float | None = None
    min_secs: float | None = None
    max_secs: float | None = None
    languages: tuple[str, ...] = ()
    reference_column: str | None = None
    max_wer: float = 0.0
    for_training: bool = False  # then a text must say just what its audio does
    left_out: collections.Counter[str] = field(default_factory=collections.Counter)  # by cause

    def check_scores(self, found: Iterable[Record]) -> None:
        """A limit that nothing can be held against is a mistake, not a strict choice."""
        segments = (segment for record in found for segment in record["segments"])
        has_scores = (segment.get("avg_logprob") is not None for segment in segments)
        if self.min_logprob is not None and not (next(has_scores, True) or any(has_scores)):
            raise UsageError(
                "No segment has an avg_logprob, so --min_logprob would keep none. The server that "
                "transcribed them gave no scores, as a stock one behind --server_url does not. "
                "Leave the flag out, or choose by --reference_column."
            )

    def applied(self, record: Record) -> Record:
        """With only the segments that pass."""
        if self.for_training and records.settings_of(record).task == "translate":
            self.left_out["as a translation is not what was said"] += len(record["segments"])
            return record | {"segments": []}
        doubtful = _doubtful(record) if self.for_training else {}
        kept = []
        for segment, rate in zip(record["segments"], self._error_rates(record), strict=True):
            causes = (why for why, spans in doubtful.items() if _touches_any(segment, spans))
            if cause := next(causes, None) or self._cause(segment, record["language"], rate):
                self.left_out[cause] += 1
            else:
                kept.append(segment)
        return record | {"segments": kept}

    def _cause(self, segment: Segment, language: str | None, rate: float | None) -> str | None:
        score, seconds = segment.get("avg_logprob"), round(segment["end"] - segment["start"], 3)
        if self.for_training and not (seconds > 0 and segment["text"].strip()):
            return "with no text or no length"
        if self.languages and (segment.get("language") or language) not in self.languages:
            return "in another --language"
        if self.min_secs and seconds < self.min_secs:
            return "shorter than --min_secs"
        if self.max_secs and seconds > self.max_secs:
            return "longer than --max_secs"
        if self.min_logprob is not None and score is None:
            return "with no avg_logprob for --min_logprob to judge"
        if self.min_logprob is not None and score is not None and score < self.min_logprob:
            return "below --min_logprob"
        if self.reference_column and rate is None:
            return f"with no text in the column {self.reference_column}"
        return "over --max_wer" if rate is not None and rate > self.max_wer else None

    def _error_rates(self, record: Record) -> list[float] | list[None]:
        texts = [segment["text"] for segment in record["segments"]]
        reference = self.reference_column and references.in_column(record, self.reference_column)
        if not (reference and texts):
            return [None] * len(texts)
        each = scoring.compare_segments(reference, texts, record["language"])
        return [errors.count / max(errors.length, 1) for errors in each]


def _doubtful(record: Record) -> dict[str, list[dict[str, Any]]]:
    """Stretches of time, on every channel, since each may hear the others."""
    silenced = [{"start": start, "end": end} for start, end in silencing.silences(record)]
    warned = [each for each in record["warnings"] if each["code"] not in _NOT_ABOUT_WORDS]
    return {"touching a warning": warned, "touching a redaction": silenced}


def _touches_any(segment: Segment, stretches: list[dict[str, Any]]) -> bool:
    return any(touches(segment, stretch) for stretch in stretches)

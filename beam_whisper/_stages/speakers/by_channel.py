"""Names speakers after their channels, where the channels really are apart."""

from dataclasses import replace

import numpy as np

from beam_whisper._stages.stage import Context
from beam_whisper.transcript import Segment, Transcript, TranscriptWarning

UNNAMED = "unnamed_channel"
_GLIMPSE_SECONDS = 1.0  # decoded to count the channels


def named(transcript: Transcript, context: Context) -> Transcript:
    names = context.settings.channel_names
    if not (names and transcript.segments):
        return transcript
    # One side of a call may be silent, so only the audio can say that there is no other.
    is_mono = not any(segment.channel for segment in transcript.segments) and _is_mono(context)
    alike = [each for each in transcript.warnings if each.code == "same_channels"]

    def why_not(segment: Segment) -> str | None:
        if is_mono or segment.channel is None:
            return "The recording has one channel"
        if any(each.start <= segment.end and segment.start <= each.end for each in alike):
            return "The channels carry the same sound"
        if segment.channel >= len(names):
            return f"The recording has more than {len(names)} channels"
        return None

    segments, unnamed = [], dict[str, list[Segment]]()
    for segment in transcript.segments:
        if cause := why_not(segment):
            unnamed.setdefault(cause, []).append(segment)
        segments.append(segment if cause else replace(segment, speaker=names[segment.channel or 0]))
    added = (
        TranscriptWarning(
            UNNAMED, f"{cause}, so this speech has no channel's name.", own[0].start, own[-1].end
        )
        for cause, own in unnamed.items()
    )
    warnings = sorted([*transcript.warnings, *added], key=lambda warning: warning.start)
    return replace(transcript, segments=tuple(segments), warnings=tuple(warnings))


def _is_mono(context: Context) -> bool:
    glimpse = replace(context.audio, duration=_GLIMPSE_SECONDS)
    read = list(context.decoders.read(replace(context.order, audio=glimpse, samples_only=True)))
    return all(block.shape[1] == 1 for block in read if isinstance(block, np.ndarray))

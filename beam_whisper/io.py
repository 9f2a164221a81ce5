"""The command's steps before and after inference, for pipelines of your own.

Example::

    found = pipeline | FindRecordings("recordings")
    pending = found.recordings | SkipFinished("out", handler)
    results = pending.recordings | Transcribe(handler)
    (results.transcripts, results.failures, pending.skipped) | WriteTranscripts("out")
"""

from beam_whisper._transforms.find import FindRecordings
from beam_whisper._transforms.resume import SkipFinished
from beam_whisper._transforms.rows import ToRows
from beam_whisper._transforms.watch import WatchRecordings
from beam_whisper._transforms.write import WriteTranscripts

__all__ = ["FindRecordings", "SkipFinished", "ToRows", "WatchRecordings", "WriteTranscripts"]

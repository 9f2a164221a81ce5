"""Files that turned out to have no sound. No later try can change that, so each is reported once.

They are noted under .state/ by two hashes: of the file as a listing shows it, which spares reading
it again, and of its id and content, which still hold after its folder has moved.
"""

import functools

from beam_whisper._core import ids
from beam_whisper._core.work import Work
from beam_whisper._store import identity
from beam_whisper._store.output import Output
from beam_whisper.transcript import Failure

_FOLDER = "soundless/"


def note(output: Output, work: Work, failure: Failure) -> None:
    if failure.reason == "no_audio" and work.fingerprint:
        for name in _names(work):
            output.write_state(name, {})


def is_known(output: Output, work: Work) -> bool:
    """Whether an earlier run has reported it. Costs one listing for the whole run."""
    noted = _noted(output.path, output.run.name)
    return bool(noted) and not noted.isdisjoint(_names(work))


@functools.lru_cache(maxsize=4)
def _noted(path: str, run_name: str) -> frozenset[str]:
    return frozenset(Output(path).state_names(_FOLDER))


def _names(work: Work) -> list[str]:
    content = ids.short_hash(work.stem + identity.audio_key(work.fingerprint, work.span))
    return [_FOLDER + identity.file_key(work), _FOLDER + content]

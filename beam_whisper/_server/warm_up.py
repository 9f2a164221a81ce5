"""A bundled clip that warms a server up and catches one that answers nonsense."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import soundfile

from beam_whisper._core import families
from beam_whisper._core.strings import loops
from beam_whisper._server import installation, wire
from beam_whisper._server.protocol import Endpoint, Request
from beam_whisper._server.transport import Refused, Transient

_CLIP = Path(__file__).parents[1] / "_data" / "warm_up.flac"
_SPOKEN = frozenset(["the", "weather", "is", "very", "good", "this", "morning"])
_KNOWS_ENGLISH = re.compile(r"openai/whisper-")
_ADVICE = "This points to a broken set-up: try another dtype, or enforce-eager."


@functools.cache
def request(model: str) -> Request:
    pcm = soundfile.read(_CLIP, dtype="int16")[0].tobytes()
    # A Whisper that was tuned for another language is left to choose. Others may need to be told.
    names_it = (families.of(model) or families.UNKNOWN).detection is families.Detection.NAMES
    is_told = _KNOWS_ENGLISH.match(model) or not names_it
    return Request(pcm, max_tokens=64, language="en" if is_told else None)


def check_own_server(endpoint: Endpoint, model: str) -> str | None:
    """What is wrong with the server, if anything."""
    try:
        served = next(iter(wire.served_models(endpoint)), model)
        text = wire.ask_stock_route(endpoint, served, request(model), timeout=600).text or ""
    except (Transient, Refused) as error:
        return f"The server started, but cannot transcribe: {error}. Is it a speech model?"
    try:
        # vLLM only logs a plugin that fails, and would serve on without it.
        if (routes := wire.our_routes(endpoint)) is None:
            return installation.missing_plugin()
        if routes["decoding"]:
            aligned_too = replace(request(model), stretches=())
            text = wire.ask_our_route(endpoint, aligned_too, timeout=600).text or ""
    except (Transient, Refused) as error:
        return f"beam-whisper's plugin does not work in this vLLM: {error}."
    heard = set(re.findall(r"\w+", text.lower()))
    # Only OpenAI's models must get the words. Others may write anything that is like language.
    wrong = len(heard & _SPOKEN) < len(_SPOKEN) / 2 or loops(text)
    if _is_garbage(text) or (wrong and _KNOWS_ENGLISH.match(model)):
        return _nonsense(text)
    return None


def check_external_server(endpoint: Endpoint, model: str) -> str | None:
    """Its model's name proves nothing, and its errors are left to the real requests' retries."""
    try:
        text = wire.ask_stock_route(endpoint, model, request(model), timeout=30).text or ""
    except (Transient, Refused):
        return None
    return _nonsense(text) if _is_garbage(text) else None


def gives_segments(endpoint: Endpoint, model: str) -> bool:
    """vLLM refuses `verbose_json` for any model but Whisper. A passing fault is no refusal."""
    form = {"model": model, "response_format": "verbose_json", "max_completion_tokens": 64}
    try:
        wire.post_audio(endpoint, "transcriptions", request(model).pcm, form, timeout=120)
    except (Transient, Refused) as error:
        return error.status != 400
    return True


def _is_garbage(text: str) -> bool:
    marks = "".join(text.split())
    return len(marks) > 3 and sum(map(str.isalpha, marks)) < len(marks) / 4


def _nonsense(text: str) -> str:
    return f"The server returns nonsense: it heard {text[:80]!r} in a test clip. {_ADVICE}"

"""A server's routes, ours and the stock ones, asked once each. No retries."""

import io
import json
import re
from typing import Any

import numpy as np
import soundfile

from beam_whisper._aligner.findings import Findings, Query
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._diarizer.pieces import Pieces
from beam_whisper._server.protocol import (
    ALIGNER_ROUTE,
    ROUTE,
    STATUS_ROUTE,
    VOICES_ROUTE,
    Endpoint,
    Reply,
    Request,
    decode_reply,
    encode,
)
from beam_whisper._server.transport import Refused, Transient, call

_MAX_STOCK_PROMPT_BYTES = 600


def is_healthy(endpoint: Endpoint) -> bool:
    try:
        call(endpoint, "GET", "/health", timeout=5)
    except (Transient, Refused):
        return False
    return True


def is_down(endpoint: Endpoint) -> bool:
    """Nothing listens, or the server says that it is broken. /health stalls under mere load."""
    try:
        call(endpoint, "GET", "/health", timeout=2)
    except Transient as error:
        return not error.timed_out and error.status not in (408, 429, 501)
    except Refused:
        pass
    return False


def metrics(endpoint: Endpoint) -> str:
    return call(endpoint, "GET", "/metrics", timeout=5).decode(errors="replace")


def served_models(endpoint: Endpoint) -> dict[str, str | None]:
    """Each one's name, with the name that the server loaded it from."""
    body = call(endpoint, "GET", "/v1/models", timeout=30)
    try:
        return {model["id"]: model.get("root") for model in json.loads(body)["data"]}
    except (ValueError, KeyError, TypeError) as error:
        raise Transient("the list of models is malformed") from error


def our_routes(endpoint: Endpoint) -> dict[str, bool] | None:
    """Whether the server has a `decoding` of ours. None without our plugin."""
    try:
        return json.loads(call(endpoint, "GET", STATUS_ROUTE, timeout=60))
    except Refused:
        return None


def ask_our_route(endpoint: Endpoint, request: Request, timeout: float) -> Reply:
    body = call(endpoint, "POST", ROUTE, timeout, data=encode(request))
    try:
        return decode_reply(request, body)
    except (ValueError, TypeError) as error:
        raise Transient("the reply is malformed") from error


def ask_aligner(endpoint: Endpoint, query: Query, timeout: float) -> Findings:
    return Findings.decode(call(endpoint, "POST", ALIGNER_ROUTE, timeout, data=encode(query)))


def ask_for_voices(endpoint: Endpoint, pcm: bytes, timeout: float) -> Pieces:
    return Pieces.decode(call(endpoint, "POST", VOICES_ROUTE, timeout, data=pcm))


def ask_stock_route(endpoint: Endpoint, model: str, request: Request, timeout: float) -> Reply:
    """Words come from `json` alone: `verbose_json` drops those after its last timestamp."""
    prompt = (request.prompt or "").encode()[-_MAX_STOCK_PROMPT_BYTES:].decode(errors="ignore")
    form: dict[str, Any] = {
        "model": model,
        "response_format": "verbose_json" if request.identify else "json",
        "language": request.language,
        "prompt": None if request.identify else prompt or None,
        "temperature": request.temperature,
        "seed": request.seed if request.temperature else None,
        "max_completion_tokens": 4 if request.identify else request.max_tokens,
    }
    translating = request.task == "translate" and not request.identify
    if translating:
        form["to_language"] = "en"
    elif not request.temperature:
        # At 0, vLLM 0.36 tries up to five more temperatures, on top of ours. With this min_p, only
        # the likeliest token can be drawn.
        form |= {"temperature": 0.01, "min_p": 0.99, "seed": 0}
    route = "translations" if translating else "transcriptions"
    body = _json_with(post_audio(endpoint, route, request.pcm, form, timeout), "text", str)
    if request.identify:
        return Reply(language=body.get("language"))
    # This route does not say why it stopped, so the tokens are estimated.
    tokens = max(len(re.findall(r"\w+|\S", body["text"])), len(body["text"].encode()) / 4.5)
    return Reply(body["text"], hit_limit=tokens >= 0.85 * request.max_tokens)


def post_audio(
    endpoint: Endpoint, route: str, pcm: bytes, form: dict[str, Any], timeout: float
) -> bytes:
    wav = io.BytesIO()
    soundfile.write(wav, np.frombuffer(pcm, np.int16), SAMPLE_RATE, format="WAV")
    files = {"file": ("window.wav", wav.getvalue(), "audio/wav")}
    return call(endpoint, "POST", f"/v1/audio/{route}", timeout, data=form, files=files)


def _json_with(content: bytes, field: str, kind: type) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except ValueError:
        body = None
    if not isinstance(body, dict) or not isinstance(body.get(field), kind):
        raise Transient("the reply is malformed")
    return body

"""What the client and the server say to each other. Both sides import this."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from beam_whisper._aligner.findings import Findings, Query

# Under /v1, so that vLLM's key check covers them.
STATUS_ROUTE = "/v1/beam_whisper/status"
ROUTE = "/v1/beam_whisper/decode"
ALIGNER_ROUTE = "/v1/beam_whisper/inspect"
VOICES_ROUTE = "/v1/beam_whisper/voices"
EXTENSION = "beam_whisper._server.inside.extension.Extension"
SCHEDULER = "beam_whisper._server.inside.scheduler.create"
REQUEST_PREFIX = "window-"  # tells the engine our requests from those of vLLM's own route
THREADS_VARIABLE = "BEAM_WHISPER_ENGINE_THREADS"


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(default=None, repr=False)
    lock: str | None = None  # a file that is locked for as long as a server of ours lives
    startup_seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """One window of 16 kHz 16-bit audio."""

    pcm: bytes = field(repr=False)
    max_tokens: int
    language: str | None = None
    task: str = "transcribe"
    prompt: str | None = None
    temperature: float = 0.0
    seed: int = 0
    suppress: bool = True  # the model's `suppress_tokens`, with which it writes notes on sounds
    identify: bool = False  # asks for the language, and for the text only if that comes free
    # What is taken off a language's log-probability when the model chooses one.
    handicaps: Mapping[str, float] = field(default_factory=dict)
    # With these, as in a `Query`, our own server aligns its text too, which saves a second upload.
    stretches: Sequence[tuple[float, float]] | None = None


@dataclass(frozen=True)
class Reply:
    """`text` is None if the server named the language and has yet to be asked for the words."""

    text: str | None = field(default=None, repr=False)
    hit_limit: bool = False
    tokens: Sequence[tuple[int, float]] = ()  # of each: its bytes in `text`, its log-probability
    language: str | None = None
    language_probability: float | None = None
    passes: int = 1  # of the served model's encoder
    alignment: tuple[Query, Findings] | None = field(default=None, repr=False, compare=False)

    def findings_for(self, query: Query) -> Findings | None:
        """The aligner's answer to this very query, if it came along."""
        return self.alignment[1] if self.alignment and self.alignment[0] == query else None


def alignment_of(request: Request, reply: Reply) -> Query | None:
    """What the server asks its aligner before it sends this reply."""
    words = (reply.text or "").split()
    if request.stretches is None or not words:
        return None
    return Query(
        request.pcm, " " + " ".join(words), reply.language, request.task, request.stretches
    )


_Message = TypeVar("_Message", Request, Query)


def encode(message: Request | Query) -> bytes:
    return json.dumps(vars(message) | {"pcm": None}).encode() + b"\n" + message.pcm


def decode(kind: type[_Message], body: bytes) -> _Message:
    """Its `pcm` is a view of the body, which saves copying a megabyte."""
    end = body.index(b"\n")
    return kind(**json.loads(body[:end]) | {"pcm": memoryview(body)[end + 1 :]})


def encode_reply(reply: Reply, findings: bytes) -> bytes:
    return json.dumps(vars(reply)).encode() + b"\n" + findings


def decode_reply(request: Request, body: bytes) -> Reply:
    head, _, findings = body.partition(b"\n")
    reply = Reply(**json.loads(head))
    query = findings and alignment_of(request, reply)
    return replace(reply, alignment=(query, Findings.decode(findings))) if query else reply

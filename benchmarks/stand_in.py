"""A server with vLLM's stock transcription route and no model, for faults and for scale."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from beam_whisper._server.protocol import STATUS_ROUTE

_WORDS = ("morning", "river", "seven", "letters", "came", "under", "quiet", "bridges", "of", "old")
_FIELD = re.compile(rb'name="(\w+)"\r\n\r\n(.*?)\r\n--', re.DOTALL)
_WAV_HEADER_BYTES = 44


@dataclass(frozen=True)
class Asked:
    path: str
    form: dict[str, str]
    seconds: float


# A reply is a text, an HTTP status, a raw body, or None for the usual words.
Reply = str | int | bytes | None


class StandIn(ThreadingHTTPServer):
    """`script` chooses each reply. If it raises `ConnectionResetError`, the line is cut.

    `gateway` sees every request first, with its path, and may answer it with a status.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, model: str = "stand-in", port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.model = model
        self.key: str | None = None
        self.script: Callable[[Asked], Reply] = lambda asked: None
        self.gateway: Callable[[str], int | None] = lambda path: None
        self.asked: list[Asked] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Cut lines are meant."""


def usual_words(seconds: float) -> str:
    """As many as speech has, in an order that does not look like a loop."""
    count = max(1, round(2 * seconds))
    return " ".join(f"{_WORDS[n * n % 10]}{n * 7919 % 97}" for n in range(count)) + "."


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        if status := self.server.gateway(self.path):
            self._send(status, b"")
        elif self.path == "/v1/models":
            self._send(200, {"data": [{"id": self.server.model}]})
        elif self.path == STATUS_ROUTE:  # for when it plays a server of our own
            self._send(200, {"decoding": False})
        else:
            self._send(200 if self.path == "/health" else 404, b"")

    def do_POST(self) -> None:
        head, _, audio = self.rfile.read(int(self.headers["Content-Length"])).partition(b"RIFF")
        status = self.server.gateway(self.path) if self.path.startswith("/v1/audio/") else 404
        if status:
            self._send(status, b"")
            return
        form = {name.decode(): value.decode() for name, value in _FIELD.findall(head)}
        asked = Asked(self.path, form, (len(audio) - _WAV_HEADER_BYTES) / 32_000)
        reply = None
        if form.get("max_completion_tokens") != "64" or asked.seconds > 3:  # not the warm-up clip
            self.server.asked.append(asked)
            reply = self.server.script(asked)
        if isinstance(reply, int):
            self._send(reply, {"error": {"message": "as scripted", "code": reply}})
        elif isinstance(reply, bytes):
            self._send(200, reply)
        else:
            text = usual_words(asked.seconds) if reply is None else reply
            language = {"language": "en"} if form["response_format"] == "verbose_json" else {}
            self._send(200, {"text": text, **language})

    def _send(self, status: int, body: bytes | dict[str, Any]) -> None:
        key = self.server.key
        if key and self.path.startswith("/v1") and self.headers["Authorization"] != f"Bearer {key}":
            status, body = 401, {"error": "Unauthorized"}
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Stays quiet."""

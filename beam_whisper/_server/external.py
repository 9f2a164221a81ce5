"""A server that someone else runs. It cannot be restarted, only waited for."""

import os
import threading
import time
from urllib.parse import urlsplit

from beam_whisper._core import families, models
from beam_whisper._core.errors import JobError, UsageError
from beam_whisper._core.progress import Progress
from beam_whisper._server import warm_up, wire
from beam_whisper._server.protocol import Endpoint
from beam_whisper._server.transport import Refused, Transient

_FIRST_CONTACT_SECONDS = 5
_COMEBACK_SECONDS = 90  # time for its owner to restart it


def base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query:
        raise UsageError("Keep secrets out of the server's URL: set VLLM_API_KEY instead.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError(f"{url!r} is not a server's URL, such as http://localhost:8000.")
    return url.rstrip("/").removesuffix("/v1")


def served_models(url: str, patience: float = _FIRST_CONTACT_SECONDS) -> dict[str, str | None]:
    """Waits for the server. Empty if it has no route that names models."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return wire.served_models(_endpoint(url))
        except Refused as refusal:
            if refusal.status in (401, 403):
                raise key_refused(url) from None
            return {}
        except Transient as error:
            if not wire.is_down(_endpoint(url)):
                return {}
            if time.monotonic() > deadline:
                raise JobError(f"The server at {url} cannot be reached: {error}.") from None
            time.sleep(0.5)


def key_refused(url: str) -> JobError:
    return JobError(f"The server at {url} wants another API key. Set VLLM_API_KEY.")


class ExternalServer:
    def __init__(self, model: str, url: str, progress: Progress, *, in_fleet: bool) -> None:
        self.model = self.served_name = model
        self.patience = _COMEBACK_SECONDS
        # A person would rather hear of a wrong URL at once. A worker may join during a restart.
        self._first_patience = self.patience if in_fleet else _FIRST_CONTACT_SECONDS
        self._progress = progress
        self._endpoint = _endpoint(url)
        self._checked = False
        self._lock = threading.Lock()

    def endpoint(self) -> Endpoint:
        with self._lock:
            if not self._checked:
                url = self._endpoint.url
                served = served_models(url, self._first_patience)
                if self.model not in served and models.full_name(self.model) in served:
                    self.served_name = models.full_name(self.model)
                if served and self.served_name not in served:
                    raise JobError(
                        f"The server at {url} serves {next(iter(served))}, not {self.model}."
                    )
                if problem := warm_up.check_external_server(self._endpoint, self.served_name):
                    raise JobError(problem)
                self._progress.report(server="ready")
                self._checked = True
        return self._endpoint

    def family(self) -> families.Family:
        """By its name, by the name that the server loaded it from, or by what it can answer."""
        if family := families.of(self.model):
            return family
        root = served_models(self._endpoint.url, self._first_patience).get(self.model)
        if root and (family := families.of(root)):
            return family
        is_whisper = warm_up.gives_segments(self._endpoint, self.model)
        return families.WHISPER if is_whisper else families.UNKNOWN

    def has_died(self, endpoint: Endpoint) -> bool:
        """Asked after a failed request. Returns once the server is back."""
        deadline = time.monotonic() + self.patience
        was_down = False
        while wire.is_down(endpoint):
            if time.monotonic() > deadline:
                raise JobError(f"The server at {endpoint.url} has been down for {self.patience} s.")
            was_down = True
            time.sleep(0.5)
        return was_down

    def recover(self) -> None:
        """It is not ours to start."""

    def note_use(self, endpoint: Endpoint) -> None:
        """Its owner decides when it is idle."""

    def check_silence(self, endpoint: Endpoint) -> None:
        """From outside, only a request's time-out tells hung from busy."""

    def give_up_on(self, endpoint: Endpoint) -> None:
        """It is not ours to kill."""

    def close(self) -> None:
        """It is not ours to stop."""


def _endpoint(url: str) -> Endpoint:
    return Endpoint(url, os.environ.get("VLLM_API_KEY", "").strip() or None)

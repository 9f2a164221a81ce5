"""One HTTP exchange within a time limit, and whether its failure may pass."""

import contextlib
import functools
import os
import threading
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from beam_whisper._core.errors import JobError
from beam_whisper._server.protocol import Endpoint

_CONNECT_SECONDS = 10
_KEPT_CONNECTIONS = 512
_CHUNK_BYTES = 2**20
_Answer = tuple[requests.Response, bytes]


class Transient(Exception):
    """The same request may work if it is sent again."""

    def __init__(
        self, message: str, *, status: int = 0, timed_out: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.status = status
        self.timed_out = timed_out
        self.retry_after = retry_after


class Refused(Exception):
    """A 4xx: the same request would be refused again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def call(endpoint: Endpoint, method: str, path: str, timeout: float, **payload: Any) -> bytes:
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    exchange = _with_our_server if endpoint.lock else _with_any_server
    try:
        response, body = exchange(method, endpoint.url + path, timeout, headers=headers, **payload)
    except (requests.ReadTimeout, TimeoutError) as error:
        raise Transient(f"no answer within {timeout:.0f} s", timed_out=True) from error
    except requests.exceptions.InvalidHeader:  # its message would quote the key
        raise JobError("VLLM_API_KEY holds characters that an API key cannot have.") from None
    except requests.RequestException as error:
        raise Transient(f"the connection failed ({type(error).__name__})") from error
    if response.ok:
        return body
    text = body.decode(errors="replace")
    detail = text.replace(endpoint.key, "***") if endpoint.key else text
    problem = f"HTTP {response.status_code}: {' '.join(detail.split())[:300]}"
    if response.status_code in (408, 429) or response.status_code >= 500:
        wait = response.headers.get("Retry-After", "")
        seconds = min(int(wait), 60) if wait.isdigit() else 0
        raise Transient(problem, status=response.status_code, retry_after=seconds)
    raise Refused(response.status_code, problem)


def _with_our_server(method: str, url: str, timeout: float, **arguments: Any) -> _Answer:
    """On a kept connection, which our server leaves open. It sends each reply whole."""
    limits = (_CONNECT_SECONDS, timeout)
    response = _session(os.getpid()).request(method, url, timeout=limits, stream=True, **arguments)
    return response, b"".join(response.iter_content(_CHUNK_BYTES))


@functools.cache
def _session(process: int) -> requests.Session:
    """A forked process must not share its parent's connections."""
    session = requests.Session()
    session.trust_env = False
    # One pool, so that the sockets of a server that has been replaced are closed.
    session.mount("http://", HTTPAdapter(pool_connections=1, pool_maxsize=_KEPT_CONNECTIONS))
    return session


def _with_any_server(method: str, url: str, timeout: float, **arguments: Any) -> _Answer:
    """`requests` limits only the wait for each byte, so a reply that trickles would never end.

    The connection is fresh: one that the server closes when idle would look like a fault.
    """
    outcome: Future[requests.Response] = Future()
    begun: list[requests.Response] = []

    def exchange() -> None:
        try:
            with requests.Session() as session:
                # A proxy from the environment must not be handed our audio for a local server.
                session.trust_env = urlsplit(url).hostname not in ("127.0.0.1", "localhost")
                session.headers["Connection"] = "close"
                session.hooks["response"].append(lambda response, **_: begun.append(response))
                limits = (_CONNECT_SECONDS, timeout)
                outcome.set_result(session.request(method, url, timeout=limits, **arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=exchange, name="http", daemon=True).start()
    try:
        response = outcome.result(timeout)
    except TimeoutError:
        for response in begun:
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # it has just ended
                response.raw.shutdown()
        raise
    return response, response.content

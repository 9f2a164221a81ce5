"""Which server to use: a value that travels to the workers and connects there."""

import atexit
import functools
import hashlib
import json
import shutil
import tempfile
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beam_whisper._core import families, model_names, models
from beam_whisper._core.errors import UsageError
from beam_whisper._core.progress import Progress
from beam_whisper._core.settings import Settings
from beam_whisper._server import flags, hardware, installation, standing
from beam_whisper._server.client import Client
from beam_whisper._server.external import ExternalServer
from beam_whisper._server.supervisor import OwnServer

# Pipelines that one program builds share a server. Separate programs never do, since a server
# ends with its owner.
_PROGRAM = uuid.uuid4().hex[:16]


@dataclass(frozen=True)
class ServerConfig:
    model: str
    flags: dict[str, Any] = field(default_factory=dict, repr=False)
    url: str | None = None
    request_timeout: float | None = None
    program: str = _PROGRAM
    progress: Progress = field(default_factory=Progress)
    may_use_standing: bool = True  # the server of `beam-whisper serve`

    def __post_init__(self) -> None:
        if not self.url:  # a server of someone else's may know the model by its short name
            object.__setattr__(self, "model", models.full_name(self.model))

    def identity(self) -> str:
        described = json.dumps([self.model, self.flags, self.url], sort_keys=True, default=str)
        return f"{self.program}-{hashlib.sha256(described.encode()).hexdigest()[:12]}"

    def connect(self) -> Client:
        """Starts nothing: the server is first looked for when there is audio for it."""
        folder = Path(tempfile.gettempdir(), f"beam-whisper-{self.identity()}")
        slots = flags.windows_in_flight(hardware.detect(), self.flags, is_ours=not self.url)
        if self.url:
            return Client(self._external(self.url), folder, self.request_timeout or 120, slots)
        own = OwnServer(
            self.model,
            self.flags,
            folder,
            self.progress,
            in_fleet=self._in_fleet,
            may_use_standing=self.may_use_standing,
        )
        # A hang of our own server is seen much sooner, from its processes.
        return Client(own, folder, self.request_timeout or 900, slots)

    @functools.cached_property
    def family(self) -> families.Family:
        """Starts nothing, but may ask the hub or the server at `url`. Raises `UsageError`."""
        if self.url:
            return self._external(self.url).family()
        if not ("revision" in self.flags and families.of(self.model)):  # main may not be at hand
            model_names.check(self.model, self.flags.get("hf-token"))
        return families.of(self.model) or families.UNKNOWN

    def check(self, settings: Settings) -> None:
        """Refuses, before any work, what a run on this machine could not do."""
        if self.url and settings.suits_any_model:
            return
        if problem := settings.problem_for(self.model, self.family):
            raise UsageError(problem)
        too_old = not self.url and installation.too_old_for(self.model)
        if too_old and not standing.find(self.model, self.flags):  # which may have another vLLM
            raise UsageError(too_old)

    @property
    def _in_fleet(self) -> bool:
        """A worker of a job that was built elsewhere, where nobody waits at a terminal."""
        return self.program != _PROGRAM and self.progress.launcher is None

    def _external(self, url: str) -> ExternalServer:
        return ExternalServer(self.model, url, self.progress, in_fleet=self._in_fleet)


@atexit.register
def remove_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"beam-whisper-{_PROGRAM}-*"):
        shutil.rmtree(folder, ignore_errors=True)

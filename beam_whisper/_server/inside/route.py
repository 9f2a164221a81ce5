"""A vLLM endpoint plugin with routes for a window's text, for the aligner, and for voices."""

import asyncio
import logging
from typing import Any

import fastapi
from vllm.entrypoints.serve.utils.api_utils import with_cancellation

from beam_whisper._aligner import choice
from beam_whisper._aligner.findings import Query
from beam_whisper._core import models
from beam_whisper._core.errors import JobError
from beam_whisper._diarizer import weights
from beam_whisper._server import protocol
from beam_whisper._server.inside.any_model import AnyModelDecoding
from beam_whisper._server.inside.batch_queue import BatchQueue
from beam_whisper._server.inside.decoding import Decoding

_LOG = logging.getLogger(__name__)
_ALIGNED_TOGETHER = {"cpu": 4, "cuda": 24}  # a CPU gains little from a batch, and pays for padding
_BLOCKS_TOGETHER = 8
_NEED_CUDA = ("compile_encoder", "fp8_encoder", "side_streams")


class Plugin:
    name = "beam_whisper"
    required_tasks = ("transcription",)
    _decoding: Decoding | AnyModelDecoding
    _aligner: BatchQueue | None = None
    _has_voice_models = False

    def attach_router(self, app: fastapi.FastAPI) -> None:
        # Plain routes: FastAPI's own would look for parameters to validate on each request.
        app.add_route(protocol.STATUS_ROUTE, self._status)
        app.add_route(protocol.ROUTE, self._decode, methods=["POST"])
        app.add_route(protocol.ALIGNER_ROUTE, self._inspect, methods=["POST"])
        app.add_route(protocol.VOICES_ROUTE, self._analyse_voices, methods=["POST"])

    async def init_state(self, engine_client: Any, state: Any, args: Any) -> None:
        config = engine_client.vllm_config
        device = config.device_config.device_type
        if config.parallel_config.worker_extension_cls != protocol.EXTENSION:
            raise ValueError("worker-extension-cls cannot be changed: beam-whisper needs its own.")
        for name in _NEED_CUDA:
            if config.additional_config.get(name) and device != "cuda":
                raise ValueError(f"{name} in additional-config needs an NVIDIA GPU.")
        served = engine_client.model_config
        if served.hf_config.model_type == "whisper":
            self._decoding = await Decoding.start(engine_client)
        else:
            self._decoding = AnyModelDecoding(engine_client)
        self._voices = BatchQueue(engine_client, "analyse_voices", _BLOCKS_TOGETHER)
        try:
            folder = await asyncio.to_thread(choice.folder_for, served.model)
        except JobError as error:  # clients then try for themselves, and say what they lack
            _LOG.warning("%s", error)
            return
        is_served = folder == models.folder_on_disk(served.model)
        await engine_client.collective_rpc("load_aligner", args=(str(folder), is_served))
        self._aligner = BatchQueue(engine_client, "align", _ALIGNED_TOGETHER.get(device, 4))

    async def _status(self, request: fastapi.Request) -> fastapi.Response:
        return fastapi.responses.JSONResponse({"decoding": True})

    async def _decode(self, request: fastapi.Request) -> fastapi.Response:
        asked = protocol.decode(protocol.Request, await request.body())
        return await _response(self._answer(asked), request)

    async def _answer(self, asked: protocol.Request) -> bytes:
        reply, findings = await self._decoding.answer(asked), b""
        if self._aligner and (query := protocol.alignment_of(asked, reply)):
            findings = await self._aligner.ask(protocol.encode(query))
        return protocol.encode_reply(reply, findings)

    async def _inspect(self, request: fastapi.Request) -> fastapi.Response:
        body = await request.body()
        if self._aligner is None:
            raise fastapi.HTTPException(404, "The server has no aligner.")
        protocol.decode(Query, body)  # one that is malformed must not fail its whole batch
        return await _response(self._aligner.ask(body), request)

    async def _analyse_voices(self, request: fastapi.Request) -> fastapi.Response:
        pcm = await request.body()
        try:  # here, so that the engine never waits for a download
            self._has_voice_models = self._has_voice_models or bool(
                await asyncio.to_thread(weights.files, None)
            )
        except JobError as error:
            raise fastapi.HTTPException(404, str(error)) from error
        return fastapi.Response(await self._voices.ask(pcm))


async def _response(work: Any, request: fastapi.Request) -> fastapi.Response:
    """If the client has left, vLLM gives None or a response of its own, by its release."""
    content = await _until_client_leaves(work, request)
    return fastapi.Response(content if isinstance(content, bytes) else b"")


@with_cancellation
async def _until_client_leaves(work: Any, raw_request: fastapi.Request) -> Any:
    return await work

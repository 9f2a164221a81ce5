"""Decodes with any speech model that vLLM has, and keeps what the stock route throws away.

That is: log-probabilities, why decoding stopped, and the language if the model names it.
"""

import inspect
import itertools
import re
from collections.abc import Sequence
from typing import Any

import fastapi
import numpy as np
import soxr
from vllm.config.speech_to_text import SpeechToTextParams
from vllm.model_executor.model_loader import get_model_cls
from vllm.renderers.inputs.preprocess import parse_model_prompt

from beam_whisper._core.languages import LANGUAGES
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._server.inside import generation
from beam_whisper._server.protocol import Reply, Request

_MAX_PROMPT_BYTES = 2000
_MIN_SAMPLES = SAMPLE_RATE // 2  # some encoders make nothing of less
_CODES = {name: code for code, name in LANGUAGES.items()}


class AnyModelDecoding:
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._config = engine.model_config
        self._tokenizer = engine.renderer.get_tokenizer()
        self._model: Any = get_model_cls(self._config)
        self._audio_config = self._model.get_speech_to_text_config(self._config, "transcribe")
        # vLLM 0.32 gives it the text alone.
        takes_config = len(inspect.signature(self._model.post_process_output).parameters) > 1
        self._post_process_arguments = [self._config] if takes_config else []

    async def answer(self, request: Request) -> Reply:
        try:
            prompt = parse_model_prompt(self._config, self._prompt(request))
        except ValueError as error:
            raise fastapi.HTTPException(400, str(error)) from error
        [rendered] = await self._engine.renderer.render_cmpl_async([prompt])
        parameters = generation.parameters(request, request.max_tokens)
        return self._reply(request, await generation.generate(self._engine, rendered, parameters))

    def _prompt(self, request: Request) -> Any:
        samples = np.frombuffer(request.pcm, np.int16).astype(np.float32) / 32768
        samples = np.pad(samples, (0, max(_MIN_SAMPLES - len(samples), 0)))
        if self._audio_config.sample_rate != SAMPLE_RATE:
            samples = soxr.resample(samples, SAMPLE_RATE, self._audio_config.sample_rate)
        context = (request.prompt or "").encode()[-_MAX_PROMPT_BYTES:].decode(errors="ignore")
        asked = SpeechToTextParams(
            audio=samples,
            stt_config=self._audio_config,
            model_config=self._config,
            language=self._model.validate_language(request.language),
            task_type=request.task,
            request_prompt=context,
            to_language="en" if request.task == "translate" else None,
        )
        return self._model.get_generation_prompt(asked)

    def _reply(self, request: Request, output: Any) -> Reply:
        ids = list(output.token_ids)
        written = self._decode(ids)
        text = self._model.post_process_output(written, *self._post_process_arguments)
        # Such as Qwen3-ASR's "language German<asr_text>".
        heading = written[: max(written.rfind(text), 0)]
        named = re.match(r"\s*language (\w+)", heading)
        return Reply(
            text,
            hit_limit=output.finish_reason == "length",
            tokens=_within(text, heading, self._ends(ids), generation.logprobs(output)),
            language=request.language or (_CODES.get(named[1].lower()) if named else None),
        )

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))

    def _ends(self, ids: list[int]) -> list[int]:
        """The byte at which each token ends. Alone, a token may decode to something else."""
        ends = (len(self._decode(ids[: count + 1]).encode()) for count in range(len(ids)))
        return list(itertools.accumulate(ends, max))


def _within(
    text: str, heading: str, ends: Sequence[int], logprobs: Sequence[float]
) -> list[tuple[int, float]]:
    """The tokens that spell `text`, as a `Reply` has them."""
    inside = np.clip(np.array(ends) - len(heading.encode()), 0, len(text.encode()))
    sizes = np.diff(inside, prepend=0).tolist()
    return [(size, score) for size, score in zip(sizes, logprobs, strict=True) if size]

"""One request to the engine, with the scores of its tokens. The same for every model."""

import uuid
from typing import Any

from vllm import SamplingParams
from vllm.sampling_params import RequestOutputKind

from beam_whisper._server.protocol import REQUEST_PREFIX, Request

NEVER = -100.0  # as a log-probability: JSON can hold neither NaN nor infinity


def parameters(request: Request, max_tokens: int, **others: Any) -> SamplingParams:
    return SamplingParams(
        max_tokens=max_tokens,
        temperature=request.temperature,
        seed=request.seed if request.temperature else None,
        logprobs=0,  # of the chosen token alone
        flat_logprobs=True,
        detokenize=False,
        skip_clone=True,
        output_kind=RequestOutputKind.FINAL_ONLY,
        **others,
    )


async def generate(engine: Any, prompt: Any, parameters: SamplingParams) -> Any:
    results = engine.generate(prompt, parameters, REQUEST_PREFIX + uuid.uuid4().hex)
    return [result async for result in results][-1].outputs[0]


def logprobs(output: Any) -> list[float]:
    flat = output.logprobs
    return [max(NEVER, flat.logprobs[first]) for first in flat.start_indices]

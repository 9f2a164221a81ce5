"""Whisper's own way of decoding, with what the stock route throws away.

That is: log-probabilities without timestamps, why decoding stopped, `suppress_tokens`, and the
language and the text from one encoder pass.
"""

import math
from dataclasses import replace
from typing import Any

import fastapi

from beam_whisper._core.languages import LANGUAGES
from beam_whisper._server.inside import generation, prompts
from beam_whisper._server.inside.generation import NEVER
from beam_whisper._server.protocol import Reply, Request

_MAX_PROMPT_TOKENS = 160
# Enough to win the choice between timestamps and none; the token is hopeless anywhere else.
_NO_TIMESTAMPS_BIAS = 6.0


class Decoding:
    def __init__(self, engine: Any, template: dict[str, Any]) -> None:
        self._engine = engine
        self._template = template
        self._tokenizer = engine.renderer.get_tokenizer()
        self._ids = self._tokenizer.get_vocab()
        self._languages = {
            self._ids[f"<|{code}|>"]: code for code in LANGUAGES if f"<|{code}|>" in self._ids
        }
        self._start = self._ids["<|startoftranscript|>"]
        self._end = self._tokenizer.eos_token_id
        self._no_timestamps = self._ids["<|notimestamps|>"]
        config = engine.model_config
        self._multilingual = config.hf_config.vocab_size >= 51_865
        self._suppressed = config.try_get_generation_config().get("suppress_tokens") or ()

    @classmethod
    async def start(cls, engine: Any) -> "Decoding":
        await engine.collective_rpc("accept_samples")
        return cls(engine, await prompts.render_template(engine))

    async def answer(self, request: Request) -> Reply:
        if not self._multilingual:
            return await self._transcribe(request, Reply(language="en"), [])
        reply = Reply(language=request.language)
        if request.language is None:
            # A prompt would sway the choice of language.
            reply = await self._identify(request, go_on=not request.prompt)
            if request.identify or reply.text is not None:
                return reply
            reply = replace(reply, passes=reply.passes + 1)
        return await self._transcribe(request, reply, self._task(reply.language, request.task))

    async def _transcribe(self, request: Request, reply: Reply, task: list[int]) -> Reply:
        prefix = [*self._prompt(request.prompt), self._start, *task, self._no_timestamps]
        bias = self._suppression(request)
        output = await self._generate(request, prefix, request.max_tokens, bias)
        return self._with_text(reply, output, skip=0)

    async def _identify(self, request: Request, go_on: bool) -> Reply:
        """Lets Whisper choose the language, and keeps the text if it goes on as we would have."""
        task = self._ids[f"<|{request.task}|>"]
        lift = 0 if go_on else -NEVER
        bias = self._suppression(request) | dict.fromkeys(
            range(self._ids["<|translate|>"], self._no_timestamps), NEVER
        )
        bias |= {task: 0.0, self._no_timestamps: _NO_TIMESTAMPS_BIAS}
        bias |= {
            token: lift - request.handicaps.get(code, 0) for token, code in self._languages.items()
        }
        limit = request.max_tokens + 3 if go_on else 1
        # Left to itself, large-v3-turbo often skips the language.
        output = await self._generate(
            request, [self._start], limit, bias, not_first={task, self._no_timestamps}
        )
        first = output.token_ids[0]
        if first not in self._languages:
            return (
                replace(await self._identify(request, go_on=False), passes=2) if go_on else Reply()
            )
        probability = math.exp(generation.logprobs(output)[0])
        reply = Reply(language=self._languages[first], language_probability=probability)
        if list(output.token_ids[1:3]) == [task, self._no_timestamps]:
            return self._with_text(reply, output, skip=3)
        return reply

    def _suppression(self, request: Request) -> dict[int, float]:
        return dict.fromkeys(self._suppressed if request.suppress else (), NEVER)

    def _task(self, language: str | None, task: str) -> list[int]:
        if f"<|{language}|>" not in self._ids:
            raise fastapi.HTTPException(400, f"The model does not know the language {language}.")
        return [self._ids[f"<|{language}|>"], self._ids[f"<|{task}|>"]]

    def _prompt(self, text: str | None) -> list[int]:
        if not text:
            return []
        plain = " " + text.strip().replace("<|", "< |")
        tokens = self._tokenizer.encode(plain, add_special_tokens=False)
        return [self._ids["<|startofprev|>"], *tokens[-_MAX_PROMPT_TOKENS:]]

    async def _generate(
        self,
        request: Request,
        prefix: list[int],
        max_tokens: int,
        bias: dict[int, float],
        not_first: set[int] | None = None,
    ) -> Any:
        parameters = generation.parameters(
            request,
            min(max_tokens, self._engine.model_config.max_model_len - len(prefix)),
            min_tokens=1 if not_first else 0,
            logit_bias={token: value for token, value in bias.items() if value} or None,
        )
        # vLLM bars these until `min_tokens`, and stops only at those in `stop_token_ids`.
        parameters.all_stop_token_ids.update(not_first or ())
        prompt = prompts.fill(self._template, request.pcm, prefix)
        return await generation.generate(self._engine, prompt, parameters)

    def _with_text(self, reply: Reply, output: Any, skip: int) -> Reply:
        scored = list(zip(output.token_ids, generation.logprobs(output), strict=True))[skip:]
        written = [(token, score) for token, score in scored if token < self._end]
        ids = [token for token, _ in written]
        sizes = map(len, self._tokenizer.convert_ids_to_tokens(ids))  # one character a byte
        return replace(
            reply,
            text=self._tokenizer.decode(ids, clean_up_tokenization_spaces=False),
            hit_limit=output.finish_reason == "length",
            tokens=[(size, score) for size, (_, score) in zip(sizes, written, strict=True)],
        )

"""Runs the small Whisper's decoder over known texts, a batch at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from beam_whisper._aligner.findings import STEP_SECONDS, Findings, Query
from beam_whisper._aligner.network import ENCODER_STEPS, Backend, Network, Tensor
from beam_whisper._core.languages import LANGUAGES

_STRIDE = 2  # the decoder sees every other encoder state, which halves the cost
_STEPS = ENCODER_STEPS // _STRIDE
_MAX_TOKENS = 440
_SCORED_TOKENS = 12  # each costs a product with the whole vocabulary
_LAG_SECONDS = {384: 0.08, 512: -0.04}  # by the model's width: tiny, base


class _Text(NamedTuple):
    offsets: list[int]
    tokens: list[int]  # the special tokens that open a text, then those of the text that fit
    first: int  # the row that predicts the text's first token
    rows: np.ndarray  # the row that stands for each token, and for the end, counted from `first`


class Aligner:
    def __init__(self, folder: Path, backend: Backend) -> None:
        self._backend = backend
        self._network = Network(folder, backend)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._ids = self._tokenizer.get_vocab()
        self._start = self._ids["<|startoftranscript|>"]
        self._multilingual = self._network.config["vocab_size"] >= 51_865
        self._language_columns = [
            self._ids.get(f"<|{code}|>", self._start) - self._start for code in LANGUAGES
        ]

    def inspect(self, queries: Sequence[Query], states: Tensor | None = None) -> list[Findings]:
        """`states` is the encoder's output for the queries' audio, if that is at hand."""
        if states is None:
            windows, bands = [query.pcm for query in queries], self._network.config["num_mel_bins"]
            states = self._network.encode(self._backend.spectrograms(windows, bands))
        texts = [self._text(query) for query in queries]
        length = max(len(t.tokens) + len(q.stretches) for t, q in zip(texts, queries, strict=True))
        inputs = np.stack([self._rows(*pair, length) for pair in zip(queries, texts, strict=True)])
        tokens, positions, is_text, *sight = self._backend.tensor(inputs).swapaxes(0, 1)
        masks = self._mask(sight[0], sight[1], length), self._mask(sight[2], sight[3], _STEPS)
        output, heads = self._network.decode(states[:, ::_STRIDE], tokens, positions, masks)
        heads = heads * is_text[:, None, :, None]
        shares = heads / ((heads * heads).sum(2)[:, :, None] + 1e-20) ** 0.5
        attention, affinity = (self._backend.array(each.mean(1)) for each in (heads, shares))
        # What may follow a start token lies between it and <|nospeech|>.
        openers = self._start, self._ids["<|notimestamps|>"]
        odds = np.exp(self._backend.array(self._network.logprobs(output, *openers)))
        logprobs = self._text_logprobs(texts, output)
        return [
            self._findings(*each)
            for each in zip(queries, texts, attention, affinity, odds, logprobs, strict=True)
        ]

    def _text(self, query: Query) -> _Text:
        names = ["startoftranscript", "notimestamps"]
        if self._multilingual:
            nearest = "zh" if query.language == "yue" else "en"
            known = f"<|{query.language}|>" in self._ids
            names[1:1] = [str(query.language) if known else nearest, query.task]
        found = self._tokenizer.encode(query.text.replace("<|", "<!"), add_special_tokens=False)
        ids = found.ids
        # Another model's text can need more tokens than fit. Then evenly spread ones stand in.
        kept = np.linspace(0, len(ids), min(len(ids), _MAX_TOKENS) + 1).round().astype(int)
        return _Text(
            [start for start, _ in found.offsets],
            [self._ids[f"<|{name}|>"] for name in names] + [ids[at] for at in kept[:-1].tolist()],
            len(names) - 1,
            np.searchsorted(kept, np.arange(len(ids) + 1)),
        )

    def _rows(self, query: Query, text: _Text, length: int) -> np.ndarray:
        """For each row: its token and position, whether it is the text's, and what it may see.

        After the text come start tokens that see only themselves and one stretch each, so that
        the same pass names each stretch's language.
        """
        count, rows = len(text.tokens), np.arange(length)
        in_text = rows < count
        first_step, last_step = np.zeros(length, int), np.full(length, _STEPS)
        for row, (start, end) in enumerate(query.stretches, count):
            first_step[row] = min(round(start / STEP_SECONDS), _STEPS - 1)
            last_step[row] = max(round(end / STEP_SECONDS), first_step[row] + 1)
        tokens = text.tokens + [self._start] * (length - count)
        is_text = in_text & (rows >= text.first)
        return np.stack(
            [tokens, rows * in_text, is_text, rows * ~in_text, rows + 1, first_step, last_step]
        )

    def _mask(self, starts: Tensor, ends: Tensor, columns: int) -> Tensor:
        places = self._backend.tensor(np.arange(columns))
        return ((starts[..., None] <= places) & (places < ends[..., None]))[:, None]

    def _text_logprobs(self, texts: Sequence[_Text], output: Tensor) -> list[float]:
        """For each text, the mean over a sample of its tokens."""
        scored = [
            (number, row, text.tokens[row + 1])
            for number, text in enumerate(texts)
            for rows in [range(text.first, len(text.tokens) - 1)]
            for row in rows[:: len(rows) // _SCORED_TOKENS + 1]
        ]
        if not scored:
            return [0.0] * len(texts)
        table = np.array([(*each, place) for place, each in enumerate(scored)]).T
        numbers, rows, following, places = self._backend.tensor(table)
        values = self._backend.array(
            self._network.logprobs(output[numbers, rows])[places, following]
        )
        sums, counts = (np.bincount(table[0], each, len(texts)) for each in (values, None))
        return (sums / np.maximum(counts, 1)).tolist()

    def _findings(
        self,
        query: Query,
        text: _Text,
        attention: np.ndarray,
        affinity: np.ndarray,
        odds: np.ndarray,
        logprob: float,
    ) -> Findings:
        count = len(text.tokens)
        odds = odds[[0, *range(count, count + len(query.stretches))]]
        if self._multilingual:
            languages = odds[:, self._language_columns]
        else:
            languages = np.tile([float(code == "en") for code in LANGUAGES], (len(odds), 1))
        return Findings(
            offsets=np.array(text.offsets, int),
            attention=attention[text.first + text.rows],
            affinity=affinity[text.first + text.rows],
            lag_seconds=_LAG_SECONDS.get(self._network.config["d_model"], 0.0),
            logprob=logprob,
            no_speech=odds[:, -1],
            languages=languages / (languages.sum(axis=1, keepdims=True) + 1e-20),
        )

"""Personal details as a trained model finds them, in any phrasing."""

import itertools
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

from beam_whisper._core import hub
from beam_whisper._core.errors import JobError
from beam_whisper._stages.redaction import addresses, cues, forms
from beam_whisper._stages.redaction.dialogue import Dialogue
from beam_whisper._stages.redaction.privacy_filter import PrivacyFilter
from beam_whisper._stages.redaction.vocabulary import Vocabulary

NAME = "openai/privacy-filter"
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# Not its dates: it takes the day of a delivery for as private as that of a birth.
_KINDS = {
    "account_number": "number",
    "private_phone": "number",
    "private_address": "address",
    "private_email": "email",
    "private_person": "name",
    "secret": "secret",
}
_PIECES, _CONTEXT = 4096, 128  # tokens read at once, and those added on each side as context
_LIKELY, _SURE = 0.5, 0.9


class DetailModel:
    def __init__(self) -> None:
        try:
            folder = hub.download(NAME, _FILES)
            self._network = PrivacyFilter(folder)
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the hub, the tokenizer and safetensors each have their own
            raise JobError(f"Cannot load {NAME}, the model that finds details: {error}") from error
        labels = self._network.config["id2label"]
        kinds = [_KINDS.get(labels[str(at)][2:]) for at in range(len(labels))]
        self._kinds = sorted(set(_KINDS.values()))
        self._of_kind = np.array([[own == kind for kind in self._kinds] for own in kinds], "f4")

    def claim(self, dialogue: Dialogue, words: Vocabulary) -> None:
        odds = np.zeros((len(dialogue.tokens), len(self._kinds)))
        for span, own in self._odds(dialogue.text):
            for at in dialogue.words_in(span):
                odds[at] = np.maximum(odds[at], own)
        kinds = [self._kinds[own.argmax()] if own.sum() >= _LIKELY else "" for own in odds]
        for kind, group in itertools.groupby(range(len(kinds)), kinds.__getitem__):
            found = list(group)
            if kind and _is_credible(kind, found, odds[found].max(), dialogue, words):
                inner = [at for at in found if dialogue.tokens[at].word not in cues.CHAT]
                dialogue.claim(range(inner[0], inner[-1] + 1) if inner else (), kind)

    def _odds(self, text: str) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        """For each piece of a word, how likely it is to be of each kind."""
        pieces = self._tokenizer.encode(text, add_special_tokens=False)
        ids, spans = pieces.ids, pieces.offsets
        for first in range(0, len(ids), _PIECES):
            start = max(first - _CONTEXT, 0)
            odds = self._network.probabilities(ids[start : first + _PIECES + _CONTEXT])
            own = odds[first - start :] @ self._of_kind
            yield from zip(spans[first : first + _PIECES], own, strict=False)


def _is_credible(
    kind: str, found: list[int], odds: float, dialogue: Dialogue, words: Vocabulary
) -> bool:
    """The model also marks towns, and now and then a price or a time."""
    tokens = [dialogue.tokens[at] for at in found]
    if any(token.is_mark or forms.is_price_or_time(token) for token in tokens):
        return False
    figures = [token for token in tokens if forms.is_numeral(token, words)]
    if kind == "address":
        if forms.CLOCK.fullmatch(tokens[0].word):
            return False
        has_street = any(map(addresses.is_street, tokens))
        return 0 < len(figures) < len(tokens) or (has_street and len(tokens) > 3)
    if kind == "number":
        if any(forms.is_month(token, words) for token in tokens):
            return False
        return odds >= _SURE and sum(len(token.word) for token in figures) > 3
    return odds >= _SURE if kind == "name" else len(figures) < len(tokens)

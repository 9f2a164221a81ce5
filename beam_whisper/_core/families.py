"""What each family of speech models takes and gives on vLLM. A new family is one row."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from beam_whisper._core import models
from beam_whisper._core.languages import LANGUAGES, language_name


class Detection(enum.Enum):
    """What a model does when it is not told the language."""

    NAMES = enum.auto()  # it can be asked which language it hears
    COPES = enum.auto()  # it writes the language that it hears, but cannot be asked
    NONE = enum.auto()  # it fails, or assumes one


@dataclass(frozen=True)
class Family:
    """The defaults are the careful ones."""

    name: str
    model_types: tuple[str, ...] = ()  # as in config.json
    pattern: str = ""  # finds it in a model's name, when there is no config.json to read
    published: tuple[str, ...] = ()  # on the hub, by its makers
    shape: Mapping[str, int] = field(default_factory=dict)  # what else its config.json must hold
    window_seconds: int = 30  # the longest
    languages: Sequence[str] = tuple(LANGUAGES)
    detection: Detection = Detection.NONE
    takes_prompt: bool = False
    translates: bool = False  # into English
    # The server's max-model-len. A language model's own would take gigabytes for each window.
    context_tokens: int | None = None
    first_vllm: tuple[int, int] = (0, 0)  # the release, if one that we support is older

    def problem_with(
        self, model: str, languages: Sequence[str], task: str, prompt: str | None
    ) -> str | None:
        """Why the model cannot do what is asked."""
        if unknown := [code for code in languages if code not in self.languages]:
            spoken, known = language_name(unknown[0]), ", ".join(self.languages)
            if known == "en":
                return f"{model} knows only English, not {spoken} ({unknown[0]})."
            return f"{model} does not know {spoken} ({unknown[0]}). It knows {known}."
        cannot = "is not known to" if self == UNKNOWN else "cannot"
        if task == "translate" and not self.translates:
            return f"{model} {cannot} translate. Use, say, {models.TRANSLATING_MODEL}."
        if prompt and not self.takes_prompt:
            return (
                f"{model} {cannot} use a prompt. Leave it out, or give --prompt '' if the output "
                "remembers one. --replacements corrects spellings with any model."
            )
        return None


def _whispers(sizes: str) -> tuple[str, ...]:
    return tuple(f"openai/whisper-{size}" for size in sizes.split())


def _codes(listed: str) -> list[str]:
    return listed.split()


# The first row that fits is a model's.
FAMILIES = (
    Family(
        "Whisper, English only",
        ("whisper",),
        r"\.en$",
        _whispers("tiny.en base.en small.en medium.en"),
        shape={"vocab_size": 51_864},
        languages=["en"],
        takes_prompt=True,
    ),
    Family(
        "Whisper turbo",
        ("whisper",),
        r"whisper[^/]*turbo",
        _whispers("large-v3-turbo"),
        shape={"encoder_layers": 32, "decoder_layers": 4},
        detection=Detection.NAMES,
        takes_prompt=True,
    ),
    WHISPER := Family(
        "Whisper",
        ("whisper",),
        r"whisper",
        _whispers("tiny base small medium large large-v2 large-v3"),
        detection=Detection.NAMES,
        takes_prompt=True,
        translates=True,
    ),
    Family(
        "Canary",
        ("canary",),
        r"canary-1b",
        ("nvidia/canary-1b-v2",),
        window_seconds=40,
        languages=_codes(
            "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
        ),
        translates=True,
        first_vllm=(0, 35),
    ),
    Family(
        "Qwen3-ASR",
        ("qwen3_asr",),
        r"qwen3[-_]asr",
        ("Qwen/Qwen3-ASR-1.7B", "Qwen/Qwen3-ASR-0.6B"),
        languages=_codes(
            "ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tl tr vi "
            "yue zh"
        ),
        detection=Detection.COPES,
        takes_prompt=True,
        context_tokens=4096,
    ),
    Family(
        "Voxtral",
        ("voxtral",),
        r"voxtral",
        ("mistralai/Voxtral-Mini-3B-2507", "mistralai/Voxtral-Small-24B-2507"),
        languages=_codes("ar de en es fr hi it nl pt"),
        detection=Detection.COPES,
        context_tokens=2048,
    ),
    Family(
        "Cohere Transcribe",
        ("cohere_asr", "cohere_asr_v2"),
        r"cohere-transcribe",
        ("CohereLabs/cohere-transcribe-03-2026",),
        languages=_codes("ar de el en es fr it ja ko nl pl pt vi zh"),
    ),
    Family(
        "Granite Speech",
        ("granite_speech", "granite_speech_plus"),
        r"granite[^/]*speech",
        ("ibm-granite/granite-speech-4.1-2b", "ibm-granite/granite-4.0-1b-speech"),
        languages=_codes("de en es fr ja pt"),
        detection=Detection.COPES,
        translates=True,
        context_tokens=2048,
    ),
)
UNKNOWN = Family("Any other")
PUBLISHED = {name: family for family in FAMILIES for name in family.published}


def of(model: str) -> Family | None:
    """By what is on this machine. None if neither a config.json nor the name tells."""
    if family := PUBLISHED.get(models.full_name(model)):
        return family
    config = models.config_on_disk(model)
    if "model_type" in config:
        of_its_type = (each for each in FAMILIES if config["model_type"] in each.model_types)
        return next((each for each in of_its_type if each.shape.items() <= config.items()), UNKNOWN)
    name = model.rstrip("/").lower()
    return next((each for each in FAMILIES if re.search(each.pattern, name)), None)


def is_whisper(model: str) -> bool:
    return (of(model) or UNKNOWN).model_types == WHISPER.model_types

"""What is asked of a transcription. Flags, columns and the rules for resuming follow from here."""

import enum
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

from beam_whisper._core import families, ids, pinned
from beam_whisper._core.errors import UsageError
from beam_whisper._core.languages import codes, tags
from beam_whisper._core.speakers import parse_channel_names, parse_count, parse_model
from beam_whisper._core.units import WINDOW_SECONDS
from beam_whisper.transcript import Audio

TIMESTAMPS = ("window", "segment", "word")  # from coarse to fine
REDACTED = ("numbers", "emails", "names", "birthdates", "addresses", "secrets")
_HASHED = "redacted:"  # starts what stands for a prompt in a redacted output


class Affects(enum.Enum):
    """What another value of a setting means for a finished record."""

    WORDS = enum.auto()  # it has to be transcribed again, which takes --overwrite
    TIMES = enum.auto()  # its words are timed again
    STAGES = enum.auto()  # the stages run on it again
    NOTHING = enum.auto()


def _text(value: Any) -> str | None:
    if not isinstance(value, str):
        raise UsageError(f"must be text, not {value!r}.")
    return value or None


def _boolean(value: Any) -> bool:
    if value not in (True, False):
        raise UsageError(f"must be True or False, not {value!r}.")
    return bool(value)


def _language(value: Any) -> str | None:
    name = _text(value)
    return None if not name or name.lower() == "auto" else tags(name)


def _audio_track(value: Any) -> str | None:
    text = str(value).strip().lower().removesuffix(".0")  # spreadsheets make 1.0 of 1
    if isinstance(value, bool) or not re.fullmatch(r"[0-9]*|[a-z]{2,}(?:[-_ ]\w+)*", text):
        raise UsageError(f"must be a number from 0 or a language, not {value!r}.")
    return str(int(text)) if text.isdigit() else text or None


def _redact(value: Any) -> str | None:
    names = (
        value if isinstance(value, list | tuple | set) else re.split(r"[,\s]+", _text(value) or "")
    )
    plurals = {"address": "addresses"}
    given = (str(name).lower() for name in names if name)
    kinds = {plurals.get(name, f"{name.removesuffix('s')}s") for name in given}
    if kinds - {*REDACTED, "alls"}:
        raise UsageError(f"must be all, or some of {','.join(REDACTED)}, not {value!r}.")
    return ",".join(kind for kind in REDACTED if kinds & {kind, "alls"}) or None


class Setting(NamedTuple):
    affects: Affects
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] | None = None
    # Gives the form that records hold, and takes that form too. Raises UsageError.
    parse: Callable[[Any], Any] = _text
    # `Audio` has an attribute of this name, and a manifest a column, which win over the run's.
    per_recording: bool = False


def _setting(default: Any, affects: Affects, help: str, **more: Any) -> Any:
    if isinstance(default, bool):
        more["parse"] = _boolean
    return field(default=default, metadata={"setting": Setting(affects, help, **more)})


@dataclass(frozen=True)
class Settings:
    """An annotation is also a column's type: text, a number, a bool, or a tuple of one of them."""

    language: str | None = _setting(
        None,
        Affects.WORDS,
        "such as en, zh-TW or French; en,es detects among those (auto: among all)",
        metavar="CODE",
        parse=_language,
        per_recording=True,
    )
    task: str = _setting(
        "transcribe",
        Affects.WORDS,
        "translate is into English",
        choices=("transcribe", "translate"),
    )
    prompt: str | None = _setting(
        None, Affects.WORDS, "names and terms to spell right", metavar="TEXT", per_recording=True
    )
    timestamps: str = _setting(
        "window",
        Affects.TIMES,
        "how finely to time the text (window, or segment for srt, vtt and tsv)",
        choices=TIMESTAMPS,
    )
    channels: str = _setting(
        "auto",
        Affects.WORDS,
        "auto transcribes channels apart if their speech differs, and else mixes them (auto)",
        choices=("auto", "mix", "separate"),
    )
    audio_track: str | None = _setting(
        None,
        Affects.WORDS,
        "which sound track, from 0 or by its language tag",
        metavar="N|LANGUAGE",
        parse=_audio_track,
        per_recording=True,
    )
    speakers: str | None = _setting(
        None,
        Affects.STAGES,
        "tell voices apart: auto, how many there are, or a range such as 2-4",
        metavar="auto|N|MIN-MAX",
        parse=parse_count,
        per_recording=True,
    )
    voices: str | None = _setting(
        None,
        Affects.STAGES,
        "people to know by voice: Ann.flac, or Ann/*.flac; implies --speakers auto",
        metavar="FOLDER",
        parse=pinned.pin_folder,
    )
    speaker_model: str | None = _setting(
        None,
        Affects.STAGES,
        "a hub name or a folder with a voice encoder (Resemblyzer's and JaNet)",
        metavar="NAME",
        parse=parse_model,
    )
    channel_names: tuple[str, ...] = _setting(
        (),
        Affects.STAGES,
        "who is on each channel, such as agent,customer; implies --channels separate",
        metavar="LIST",
        parse=parse_channel_names,
    )
    detect_speech: bool = _setting(True, Affects.WORDS, "false sends all audio to the model (true)")
    replacements: str | None = _setting(
        None,
        Affects.STAGES,
        "a table with the columns from and to, applied to whole words",
        metavar="FILE",
        parse=pinned.pin,
    )
    redact: str | None = _setting(
        None,
        Affects.STAGES,
        "take out spoken numbers, emails, names, birthdates, addresses, secrets; cannot be undone",
        metavar="all|LIST",
        parse=_redact,
    )
    name_model: str | None = _setting(
        None,
        Affects.STAGES,
        "the BERT that finds names, a hub name or a folder (dslim/bert-base-NER)",
        metavar="NAME",
    )
    pack_short_clips: bool = _setting(
        False, Affects.NOTHING, "let short clips share windows; needs their language"
    )

    @classmethod
    def checked(cls, given: Mapping[str, Any] | None, model: str) -> "Settings":
        given = with_implied(given or {})
        if unknown := sorted(given.keys() - SETTINGS.keys()):
            raise UsageError(
                f"Unknown inference argument {unknown[0]!r}. There are: {', '.join(SETTINGS)}."
            )
        settings = cls(**{name: parsed(name, v) for name, v in given.items() if v is not None})
        settings._check_together(model)
        return settings

    def for_audio(self, audio: Audio, model: str) -> "Settings":
        own = {name: getattr(audio, name) for name in PER_RECORDING}
        own = {name: parsed(name, value) for name, value in own.items() if value not in (None, "")}
        if not own:
            return self
        settings = replace(self, **own)
        settings._check_together(model)
        return settings

    @property
    def suits_any_model(self) -> bool:
        return self.language in (None, "en") and self.task == "transcribe" and not self.prompt

    def problem_for(self, model: str, family: families.Family) -> str | None:
        if self.pack_short_clips and family.window_seconds < WINDOW_SECONDS:
            return f"{model} takes {family.window_seconds} s at most, so clips cannot be packed."
        return family.problem_with(model, codes(self.language), self.task, self.prompt)

    def _check_together(self, model: str) -> None:
        """A model that this machine knows nothing of is checked later, by `ServerConfig.check`."""
        family = None if self.suits_any_model else families.of(model)
        if problem := family and self.problem_for(model, family):
            raise UsageError(problem)
        if self.pack_short_clips and (self.task != "transcribe" or not self.detect_speech):
            raise UsageError("Packing needs speech detection, and cannot be used to translate.")


SETTINGS: dict[str, Setting] = {f.name: f.metadata["setting"] for f in fields(Settings)}
PER_RECORDING = tuple(name for name, setting in SETTINGS.items() if setting.per_recording)


@dataclass(frozen=True)
class _Model:
    model: str | None = None


@dataclass(frozen=True)
class RecordSettings(Settings, _Model):
    """All that decides one recording's transcript. A record holds it as its `settings`."""

    # A manifest's values for the settings in PER_RECORDING, which win over the run's.
    row_language: str | None = None
    row_prompt: str | None = None
    row_audio_track: str | None = None
    row_speakers: str | None = None
    span_offset: float = 0.0
    span_duration: float | None = None
    redo_below: float | None = None  # the limit, if a low score is why it was made
    overruled: tuple[str, ...] = ()  # a manifest's values that a redo set aside, as NAME=VALUE

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "RecordSettings":
        """What an older release did not store has its default. Unknown names are passed over."""
        known: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
            if name in cls.__dataclass_fields__
        }
        return cls(**known)

    @property
    def span(self) -> tuple[float, float | None]:
        return self.span_offset, self.span_duration

    def only(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def value(self, name: str) -> Any:
        """The manifest's, if it gave one."""
        own = getattr(self, f"row_{name}", None)
        return getattr(self, name) if own is None else own

    def in_effect(self) -> Settings:
        return Settings(**{name: self.value(name) for name in SETTINGS})

    def for_storing(self) -> "RecordSettings":
        """A prompt is where people put names, so a redacted output holds only its hash."""
        return self._with_prompts(hashed_prompt) if self.redact else self

    def recognising(self, *prompts: str | None) -> "RecordSettings":
        """With each of `prompts` back where its hash stands, so that settings can be compared."""
        plain = {hashed_prompt(prompt): prompt for prompt in prompts if prompt}
        return self._with_prompts(lambda prompt: plain.get(prompt, prompt))

    def without_hashed_prompts(self) -> "RecordSettings":
        lost: dict[str, Any] = {
            name: None for name in ("prompt", "row_prompt") if is_hashed(getattr(self, name))
        }
        return replace(self, **lost)

    def _with_prompts(self, change: Callable[[str], str]) -> "RecordSettings":
        pairs = (each.partition("=") for each in self.overruled)
        return replace(
            self,
            prompt=self.prompt and change(self.prompt),
            row_prompt=self.row_prompt and change(self.row_prompt),
            overruled=tuple(f"{n}={change(v) if n == 'prompt' else v}" for n, _, v in pairs),
        )


@dataclass(frozen=True)
class RunSettings:
    """What one run asks of an output. It is resolved once, before the pipeline is built."""

    output: str
    run_name: str
    settings: RecordSettings  # for new recordings
    named: tuple[str, ...] = ("model",)  # those that the user gave, and the model
    overwrite: tuple[str, ...] | None = None  # those that finished records must have
    redo_below: float | None = None

    @property
    def model(self) -> str:
        return self.settings.model or ""

    @property
    def given(self) -> dict[str, Any]:
        return self.settings.only(self.named)

    @property
    def may_redo(self) -> bool:
        return self.overwrite is not None or self.redo_below is not None

    @property
    def forced(self) -> tuple[str, ...]:
        """The settings in which a record that is redone must match the run."""
        return self.named if self.redo_below is not None else self.overwrite or ()

    def agrees_with(self, model: str, inference_args: Mapping[str, Any]) -> bool:
        own = self.settings.in_effect()
        given = {name: value for name, value in inference_args.items() if value is not None}
        given["redact"] = redacting_all(own.redact, given.get("redact"))
        return model == self.model and Settings.checked(asdict(own) | given, model) == own


def hashed_prompt(prompt: str) -> str:
    return prompt if is_hashed(prompt) else _HASHED + ids.short_hash(prompt)


def is_hashed(prompt: str | None) -> bool:
    return (prompt or "").startswith(_HASHED)


def with_implied(given: Mapping[str, Any]) -> Mapping[str, Any]:
    if not given.get("channel_names"):
        return given
    if given.get("channels") == "mix":
        raise UsageError("channel_names needs separate channels, not channels=mix.")
    return {**given, "channels": "separate"}


def affecting(*effects: Affects) -> tuple[str, ...]:
    return tuple(name for name, setting in SETTINGS.items() if setting.affects in effects)


# Another value of one of these gives other words.
BINDING = ("model", *affecting(Affects.WORDS))


def parsed(name: str, value: Any) -> Any:
    """A parser's message that starts with "must" is given the setting's name."""
    setting = SETTINGS[name]
    if setting.choices and value not in setting.choices:
        raise UsageError(f"{name} must be one of {', '.join(setting.choices)}, not {value!r}.")
    try:
        return setting.parse(value)
    except UsageError as error:
        raise UsageError(re.sub(r"^must ", f"{name} must ", str(error))) from None


def redacting_all(*values: Any) -> str | None:
    """The value of `redact` that covers each of `values`."""
    return _redact(",".join(filter(None, (parsed("redact", value or "") for value in values))))


def at_least_as_fine(timestamps: str, other: str) -> bool:
    return TIMESTAMPS.index(timestamps) >= TIMESTAMPS.index(other)

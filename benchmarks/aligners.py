"""Whether a larger Whisper could time its own words, in place of whisper-base beside it.

    python -m benchmarks.aligners [MODEL ...]

Each aligns the reference words of the chapters' openings, and judges a few sounds without speech.
"""

import argparse
import time

import numpy as np
import torch

from beam_whisper._aligner.aligner import Aligner
from beam_whisper._aligner.choice import DEFAULT_MODEL
from beam_whisper._aligner.findings import Query
from beam_whisper._aligner.network import Network
from beam_whisper._aligner.torch_backend import TorchBackend
from beam_whisper._audio.speech_detection import SpeechDetector
from beam_whisper._audio.window import FRAME, Window
from beam_whisper._core import hub, models
from beam_whisper._core.units import SAMPLE_RATE
from beam_whisper._server.protocol import Reply
from beam_whisper._transcriber import timing
from beam_whisper._transcriber.hypothesis import Hypothesis
from benchmarks import corpus, measure

_OPENINGS, _OPENING_SECONDS, _SOUNDS = 4, 29, 3
_Opening = tuple[Hypothesis, list[float]]  # with the true start of each word


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["openai/whisper-large-v3-turbo"])
    names = [DEFAULT_MODEL, *parser.parse_args().models]
    openings, rows = _openings(), corpus.table("nonspeech")
    chosen = rows[:: len(rows) // _SOUNDS][:_SOUNDS]
    sounds = [_window(corpus.load(corpus.DATA / "nonspeech" / row["file"])) for row in chosen]
    print(f"{measure.machine()}\nCPU-seconds are for a window, in float32.\n")
    head = "Model", "Encoder", "Decoder", "Word starts within 0.2 s", "No-speech estimates"
    measure.print_table([head, *(_row(name, openings, sounds) for name in names)])


@torch.inference_mode()
def _row(model: str, openings: list[_Opening], sounds: list[Window]) -> list[str]:
    folder = hub.download(model, models.FILES)
    backend = TorchBackend(torch.device("cpu"), torch.float32)
    network, aligner = Network(folder, backend), Aligner(folder, backend)
    queries = [timing.query(text, "transcribe") for text, _ in openings]
    found, costs = [], []
    for query in [*(Query(sound.pcm) for sound in sounds), *queries]:
        began = time.process_time()
        states = network.encode(backend.spectrograms([query.pcm], network.config["num_mel_bins"]))
        encoded = time.process_time()
        found += aligner.inspect([query], states)
        costs.append((encoded - began, time.process_time() - encoded))
    offsets = [
        word.start - start
        for (text, starts), findings in zip(openings, found[len(sounds) :], strict=True)
        for word, start in zip(timing.aligned(text, findings).words, starts, strict=True)
    ]
    # A steady lag could be taken off, so it does not count against a model.
    close = np.abs(np.array(offsets) - np.median(offsets)) <= 0.2
    return [
        model,
        *(f"{cost:.2f}" for cost in np.median(costs[len(sounds) :], axis=0)),
        f"{close.mean():.1%} of {len(close)}",
        ", ".join(f"{each.no_speech[0]:.2f}" for each in found[: len(sounds)]),
    ]


def _openings() -> list[_Opening]:
    words, timed = (
        corpus.chapter_words(),
        {row["file"] for row in corpus.table("librispeech", "words.tsv")},
    )
    openings = []
    for name, rows in corpus.chapter_rows().items():
        ends = np.cumsum([float(row["seconds"]) for row in rows])
        files = [row["file"] for row in rows[: (ends <= _OPENING_SECONDS).sum()]]
        if files and timed.issuperset(files):
            samples = np.concatenate([corpus.load(corpus.DATA / "librispeech" / f) for f in files])
            said = [word for word in words[name] if word[1] < len(samples) / SAMPLE_RATE]
            text = Hypothesis(_window(samples), " ".join(w for w, _, _ in said), "en", Reply())
            openings.append((text, [start for _, start, _ in said]))
    return openings[:_OPENINGS]


def _window(samples: np.ndarray) -> Window:
    whole = samples[: _OPENING_SECONDS * SAMPLE_RATE]
    whole = whole[: len(whole) // FRAME * FRAME].astype(np.float32)
    return Window.unbroken(0, whole, SpeechDetector()(whole))


if __name__ == "__main__":
    main()

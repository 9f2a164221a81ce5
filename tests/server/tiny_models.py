"""Qwen3-ASR and Voxtral in miniature, in the files and formats of the real ones.

Their weights are random, but for the output layer: each token of `WELCOME` points to the next. So
they recite it for any audio, with scores that depend on all that they are sent.

python -m tests.server.tiny_models qwen3_asr|voxtral FOLDER
"""

import base64
import itertools
import json
import sys
from pathlib import Path

from tests.helpers import WELCOME

WIDTH, HEADS, MELS = 128, 2, 128
WORDS = [WELCOME.split()[0], *(f" {word}" for word in WELCOME.split()[1:])]


def reciting(embeddings, chain):
    """An output layer that gives each of these tokens the next, with a probability near 0.9."""
    output = embeddings.new_zeros(embeddings.shape)
    for token, following in itertools.pairwise(chain):
        output[following] = 8 * embeddings[token] / embeddings[token].norm() / WIDTH**0.5
    return output


def qwen3_asr(folder):
    import tokenizers
    import transformers
    from safetensors.torch import save_file

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    marks = {
        "audio_token": "<|audio_pad|>",
        "audio_bos_token": "<|audio_start|>",
        "audio_eos_token": "<|audio_end|>",
    }
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={letter: number for number, letter in enumerate(alphabet)},
        merges=[],
        eos_token="<|im_end|>",
        extra_special_tokens=marks,
    )
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    said = ["language English", "<asr_text>", *WORDS]
    tokenizer.add_tokens(said)
    config = transformers.Qwen3ASRConfig(
        audio_config={
            "d_model": WIDTH,
            "output_dim": WIDTH,
            "encoder_ffn_dim": WIDTH,
            "encoder_layers": 1,
            "encoder_attention_heads": HEADS,
            "downsample_hidden_size": 8,
            "conv_chunksize": 500,  # as published; vLLM 0.36 has no default for it
        },
        text_config={
            "vocab_size": len(tokenizer),
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": HEADS,
            "num_key_value_heads": HEADS,
            "head_dim": WIDTH // HEADS,
            "max_position_embeddings": 65_536,
        },
        audio_token_id=tokenizer.audio_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        tie_word_embeddings=False,
    )
    model = transformers.Qwen3ASRForConditionalGeneration(config)
    embeddings = model.get_input_embeddings().weight.data.normal_()
    chain = [*tokenizer.encode("\n"), *tokenizer.convert_tokens_to_ids([*said, "<|im_end|>"])]
    weights = model.model.state_dict(prefix="model.")
    weights["thinker.lm_head.weight"] = reciting(embeddings, chain)
    config.architectures = [type(model).__name__]
    config.save_pretrained(folder)
    save_file(weights, folder / "model.safetensors")
    extractor = transformers.Qwen3ASRFeatureExtractor()
    transformers.Qwen3ASRProcessor(extractor, tokenizer).save_pretrained(folder)


def voxtral(folder):
    import torch
    from mistral_common.tokens.tokenizers.base import SpecialTokens
    from safetensors.torch import save_file

    special = [token.value for token in SpecialTokens]
    pieces = [bytes([byte]) for byte in range(256)] + [word.encode() for word in WORDS]
    size = len(special) + len(pieces)
    spectrogram = {"num_mel_bins": MELS, "hop_length": 160, "window_size": 400}
    tekken = {
        "config": {
            "pattern": r" ?\S+|\s+",
            "default_vocab_size": size,
            "default_num_special_tokens": len(special),
            "version": "v7",
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(pieces)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": token, "is_control": True}
            for rank, token in enumerate(special)
        ],
        "audio": {
            "sampling_rate": 16_000,
            "frame_rate": 12.5,
            "chunk_length_s": 30.0,
            "audio_encoding_config": spectrogram,
        },
    }
    shape = {"dim": WIDTH, "hidden_dim": WIDTH, "n_layers": 1, "n_heads": HEADS}
    shape |= {"head_dim": WIDTH // HEADS, "vocab_size": size}
    encoder = shape | {"audio_encoding_args": spectrogram | {"sampling_rate": 16_000}}
    audio = {"encoder_args": encoder, "downsample_args": {"downsample_factor": 4}}
    params = shape | {"n_kv_heads": HEADS, "norm_eps": 1e-5, "rope_theta": 1e8}
    params |= {"max_position_embeddings": 32_768, "multimodal": {"whisper_model_args": audio}}

    square, row = (WIDTH, WIDTH), (WIDTH,)
    ear = "mm_whisper_embeddings.whisper_encoder"
    layer = f"{ear}.transformer.layers.0"
    shapes = {
        f"{ear}.conv_layers.0.weight": (WIDTH, MELS, 3),
        f"{ear}.conv_layers.1.weight": (WIDTH, WIDTH, 3),
        "mm_whisper_embeddings.audio_language_projection.0.weight": (WIDTH, 4 * WIDTH),
        "mm_whisper_embeddings.audio_language_projection.2.weight": square,
    }
    linear = [f"attention.w{name}" for name in "qkvo"] + ["feed_forward.w1", "feed_forward.w2"]
    shapes |= {f"{at}.{name}.weight": square for at in (layer, "layers.0") for name in linear}
    shapes["layers.0.feed_forward.w3.weight"] = square
    ear_norms = [f"{layer}.attention_norm", f"{layer}.ffn_norm", f"{ear}.transformer.norm"]
    biased = [f"{layer}.{name}" for name in linear if name != "attention.wk"]
    biased += [*ear_norms, f"{ear}.conv_layers.0", f"{ear}.conv_layers.1"]
    shapes |= {f"{name}.bias": row for name in biased}
    weights = {name: 0.02 * torch.randn(shape) for name, shape in shapes.items()}
    for name in [*ear_norms, "layers.0.attention_norm", "layers.0.ffn_norm", "norm"]:
        weights[f"{name}.weight"] = torch.ones(row)
    embeddings = weights["mm_whisper_embeddings.tok_embeddings.weight"] = torch.randn(size, WIDTH)
    chain = [special.index("[TRANSCRIBE]"), *range(size - len(WORDS), size), special.index("</s>")]
    weights["output.weight"] = reciting(embeddings, chain)

    folder.mkdir()
    save_file(weights, folder / "consolidated.safetensors")
    (folder / "params.json").write_text(json.dumps(params))
    (folder / "tekken.json").write_text(json.dumps(tekken))


if __name__ == "__main__":
    # A process of its own, since PyPI's builds of these fail on import beside a CPU build of torch.
    sys.modules.update(torchvision=None, torchaudio=None, torchcodec=None, triton=None)
    import torch

    torch.manual_seed(0)
    {"qwen3_asr": qwen3_asr, "voxtral": voxtral}[sys.argv[1]](Path(sys.argv[2]))

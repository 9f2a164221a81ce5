import pytest

from beam_whisper._server import flags, warm_up, wire
from beam_whisper._server.environment import environment
from beam_whisper._server.hardware import Hardware
from beam_whisper._server.protocol import Endpoint, Reply
from beam_whisper._server.usage import Usage


def chosen(user=None, gpus=0, bfloat16=False):
    machine = Hardware(gpus=gpus, cores=8, bfloat16=bfloat16, free_memory=2**34)
    return flags.server_flags("some/model", flags.normalise(user), machine, 1234), machine


def test_the_dtype_follows_the_cpu():
    assert chosen(bfloat16=True)[0]["dtype"] == "bfloat16"
    assert chosen(bfloat16=False)[0]["dtype"] == "float32"


def test_every_gpu_is_used_unless_the_user_divides_them():
    assert chosen(gpus=4)[0]["data-parallel-size"] == 4
    assert "data-parallel-size" not in chosen({"tp": 4}, gpus=4)[0]
    assert "enforce-eager" not in chosen(gpus=1)[0]


def test_copies_of_the_model_need_no_shared_memory():
    for user in ({}, {"dp": 2}, {"dp": 4, "tp": 1}):
        assert chosen(user, gpus=4)[0]["distributed-executor-backend"] == "uni"
    assert "distributed-executor-backend" not in chosen({"tp": 2}, gpus=4)[0]


def test_the_users_flags_win_in_any_spelling():
    user = {"--max_num_seqs": 3, "enforce_eager": False, "hf-overrides": {"a": 1}, "bare": None}
    words = " ".join(flags.command(*chosen(user)))
    assert words.count("max-num-seqs") == 1
    for part in (
        "--max-num-seqs 3",
        "--no-enforce-eager",
        '{"a": 1}',
        "--bare",
        "--host 127.0.0.1",
    ):
        assert part in words


def test_a_key_goes_in_the_environment_and_not_the_command():
    server, machine = chosen({"api_key": "hush"})
    assert "hush" not in " ".join(flags.command(server, machine))
    assert environment(machine, server, "/tmp")["VLLM_API_KEY"] == "hush"


@pytest.mark.parametrize(
    ("model", "text", "accepted"),
    [
        ("openai/whisper-small", " The weather is very good this morning.", True),
        ("openai/whisper-small", " Thank you for watching.", False),
        ("someone/whisper-swedish", " Vädret är mycket bra i morse.", True),
        ("someone/whisper-swedish", "!!!!!!!!!!!!", False),
    ],
)
def test_the_warm_up_catches_nonsense_but_not_another_language(monkeypatch, model, text, accepted):
    monkeypatch.setattr(wire, "served_models", lambda endpoint: {model: None})
    monkeypatch.setattr(wire, "our_routes", lambda endpoint: {"decoding": True})
    for route in ("ask_stock_route", "ask_our_route"):
        monkeypatch.setattr(wire, route, lambda *args, **kwargs: Reply(text))
    assert (warm_up.check_own_server(Endpoint(""), model) is None) == accepted


def test_usage_is_summed_from_the_servers_metrics():
    usage = Usage()
    for running, waiting, cache in ((0, 0, 0), (4, 6, 0.5)):
        usage.add(
            f'vllm:num_requests_running{{engine="0"}} {running}\n'
            f'vllm:num_requests_waiting{{engine="0"}} {waiting}\n'
            f'vllm:kv_cache_usage_perc{{engine="0"}} {cache}\n'
        )
    summary = usage.summary()
    assert (summary["idle_share"], summary["queue_mean"], summary["kv_cache_peak"]) == (0.5, 3, 0.5)


def test_gpus_get_vllm_serve_with_an_api_process_each():
    server, machine = chosen(gpus=4)
    words = " ".join(flags.command(server, machine))
    assert "-m vllm.entrypoints.cli.main serve some/model --" in words
    assert "--api-server-count 4" in words
    assert "--ignore-patterns *fp32*" in words
    assert "--gpu-memory-utilization 0.85" in words  # the aligner needs room too


def test_an_fp8_cache_needs_no_cuda_compiler(monkeypatch):
    monkeypatch.delenv("CUDA_HOME", raising=False)
    assert chosen({"kv_cache_dtype": "fp8"}, gpus=1)[0]["attention-backend"] == "TRITON_ATTN"
    assert "attention-backend" not in chosen(gpus=1)[0]

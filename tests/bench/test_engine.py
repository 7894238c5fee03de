"""`opyard bench engine`, on tiny copies of its models and with no peer."""

import json

import pytest
import torch

import opyard
from opyard._bench.models import engine
from opyard._bench.random_models import CONFIGS, RandomFiles
from opyard._cli import bench, main

SIZES = dict(num_hidden_layers=2, vocab_size=512, hidden_size=128, intermediate_size=128)
SIZES |= dict(num_attention_heads=2, num_key_value_heads=1, moe_intermediate_size=128)
SIZES |= dict(num_experts=8, num_local_experts=8)
TASKS = [engine.Task("decode", 2, 20, 4), engine.Task("prompt", 1, 40, 0)]


def tiny(name):
    return {key: SIZES.get(key, value) for key, value in CONFIGS[name].items()}


@pytest.fixture
def command(device, monkeypatch):
    monkeypatch.setattr(engine, "CONFIGS", {name: tiny(name) for name in CONFIGS})
    monkeypatch.setattr(engine, "TASKS", TASKS)
    monkeypatch.setattr(engine, "ROUNDS", 1)
    monkeypatch.setattr(engine, "CACHE_TOKENS", 1024)
    monkeypatch.setattr(engine, "find_spec", lambda _: None)
    # Two sequences can end in the same token by chance, in so small a vocabulary.
    monkeypatch.setattr(engine, "LEAST_DISTINCT_SHARE", 0)
    return ["bench", "engine", "--json", "--device", str(device), "--models"]


def test_the_command_offers_every_model():
    assert tuple(CONFIGS) == bench.MODELS


@pytest.mark.parametrize("name", CONFIGS)
def test_each_task_has_a_row(command, name, monkeypatch, capsys):
    if name == "gpt-oss-20b" and "mxfp4" not in opyard.formats():
        pytest.skip("OPYARD_FORMATS left out mxfp4")
    real = engine._generate
    # Each step is said to take half a second.
    monkeypatch.setattr(engine, "_generate", lambda *call: (call[-1] / 2, real(*call)[1]))
    main([*command, name])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["model"], row["task"]) for row in rows] == [(name, "decode"), (name, "prompt")]
    assert [row["opyard_tokens_per_s"] for row in rows] == [4, 80]
    assert [row["time_if_batch_invariant"] for row in rows] == [1, 1]
    assert rows[0]["first_token_s"] == 0.5


def test_wrong_tokens_are_refused(command, monkeypatch):
    def count(_, prompts, new_tokens):
        return new_tokens, [list(range(new_tokens)) for _ in prompts]

    monkeypatch.setattr(engine, "_generate", count)
    with pytest.raises(SystemExit, match=r"opyard's tokens are wrong: .* [\d.]+ standard"):
        main([*command, "llama-3.1-8b"])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_random_model_is_the_same_whenever_it_is_read(name):
    first, second = (dict(RandomFiles(tiny(name), torch.device("cpu")).tensors()) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)

"""Bad arguments are refused by name, before any work."""

import math

import pytest
import torch

import opyard
from opyard._engine.engine import Engine


@pytest.fixture(scope="module")
def llm(model_folder):
    return opyard.LLM(model_folder, max_context=64)


@pytest.fixture(autouse=True)
def _no_work(monkeypatch):
    monkeypatch.setattr(Engine, "take_turn", lambda *arguments: pytest.fail("it started work"))


BAD_VALUES = {
    "max_tokens": [0, 1.5, True, None],
    "temperature": [-0.1, math.nan, math.inf, "1"],
    "top_k": [-1, 2.0],
    "top_p": [0, 1.1, math.nan],
    "min_p": [-0.1, 2],
    "repetition_penalty": [0, -1, math.inf],
    "frequency_penalty": [math.nan],
    "presence_penalty": [None],
    "seed": [2**63, 0.5],
    "stop": ["", [""], [1], 3],
    "ignore_eos": ["no"],
}


@pytest.mark.parametrize("name", BAD_VALUES)
def test_sampling_values(llm, name):
    for value in BAD_VALUES[name]:
        with pytest.raises(opyard.ArgumentError, match=rf"^LLM\.generate: {name}: "):
            llm.generate(["a"], **{name: value})
        with pytest.raises(opyard.ArgumentError, match=rf"^LLM\.stream: {name}: "):
            llm.stream("a", **{name: value})


def test_a_misspelt_keyword(llm):
    with pytest.raises(opyard.ArgumentError, match="max_new_tokens: is not one of max_tokens, "):
        llm.chat([{"role": "user", "content": "a"}], max_new_tokens=3)


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [
        ("one prompt", "prompts: expected a list, got str"),
        ([1, 2], r"prompts\[0\]: expected a list of token ids, got int"),
        ([b"ab"], "got bytes"),
        ([[1], []], r"prompts\[1\]: has no tokens"),
        ([[1], [2, 259]], r"prompts\[1\]: token 1: must be an integer from 0 to 258, got 259"),
        ([[-1]], "got -1"),
        ([[1.0]], r"got 1\.0"),
        ([[True]], "got True"),
        (["a", "a" * 63], r"prompts\[1\]: has 64 tokens, but the context holds 64, the answer"),
        ([range(10**12)], r"prompts\[0\]: has 1000000000000 tokens, but the context holds 64"),
        ([torch.tensor(3)], "expected a list of token ids, got Tensor"),
        ([torch.ones(2, 2, dtype=torch.int64)], r"token 0: must be an integer .*, got \[1, 1\]"),
        (["\udce9"], r"prompts\[0\]: the text is not valid Unicode"),
    ],
)
def test_prompts(llm, prompts, cause):
    with pytest.raises(opyard.ArgumentError, match=cause):
        llm.generate(prompts)


def test_the_limits_on_a_call(llm):
    with pytest.raises(opyard.ArgumentError, match="prompts: has 1048577 items, but the limit"):
        llm.generate([[1]] * (2**20 + 1))
    text = "a" * (2**24 + 1)
    with pytest.raises(opyard.ArgumentError, match="characters, but the limit is 16777216"):
        llm.generate([text])
    with pytest.raises(opyard.ArgumentError, match="characters, but the limit is 16777216"):
        llm.chat([{"role": "user", "content": text}])


@pytest.mark.parametrize("token_ids", [[], [1] * 65, [259], "text", [[1, 2]]])
def test_logits(llm, token_ids):
    for method in llm.logits, llm.logits_in_chunks:
        with pytest.raises(opyard.ArgumentError, match="token_ids: "):
            method(token_ids)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"bit": 3}, "bit: must be 4 or 8"),
        ({"group_size": 48}, "group_size: "),
        ({"group_size": 128}, "group_size: .* divides the 64 inputs"),
        ({"bit": None, "group_size": 32}, "group_size: "),
        ({"activations": "int4"}, "activations: "),
        ({"max_context": 4097}, "max_context: .* from 1 to 4096"),
        ({"max_context": 100, "cache_tokens": 99}, "cache_tokens: .* at least 100"),
        ({"cache_tokens": 10**15}, "cache_tokens: cpu has memory for"),
        ({"batch_invariant": 1}, "batch_invariant: "),
        ({"device": "tpu"}, "device: "),
    ],
)
def test_the_constructor(model_folder, keywords, cause):
    with pytest.raises(opyard.ArgumentError, match=f"^LLM: {cause}"):
        opyard.LLM(model_folder, **keywords)


def test_what_no_kernel_offers(model_folder):
    with pytest.raises(opyard.UnsupportedError, match=r"activations: .*cpu .*fp8"):
        opyard.LLM(model_folder, activations="fp8")

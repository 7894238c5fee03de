"""`batch_invariant=True`: what a sequence gets does not depend on its neighbours or its chunks."""

import random
from functools import partial

import pytest
import torch

import opyard
from opyard._bench.random_models import CONFIGS, RandomLLM, write_config

from ..models.cases import FAMILIES, save_case
from ..targets import platform_of


def load(folder, device, **keywords):
    if platform_of(device) not in ("cpu", "nvidia"):
        with pytest.raises(opyard.UnsupportedError, match="only the kernels of cpu and nvidia"):
            opyard.LLM(folder, device, batch_invariant=True)
        pytest.skip("this platform refuses it")
    return opyard.LLM(folder, device, batch_invariant=True, **keywords)


@pytest.mark.parametrize("case", [*FAMILIES, "deepseek_v3-real-heads"])
@pytest.mark.parametrize("bit", [4, None])
def test_logits_do_not_depend_on_the_chunks(tmp_path, device, case, bit):
    if device.type == "cpu" and bit is not None:
        pytest.skip("test_cpu_steps.py has this")
    save_case(tmp_path, case)
    llm = load(tmp_path, device, bit=bit)
    tokens = torch.randint(llm.vocab_size, (150,)).tolist()
    whole = llm.logits(tokens)
    for step_tokens in 1, 13:
        llm._engine.step_tokens = step_tokens
        assert torch.equal(llm.logits(tokens), whole)


def sampled_among_neighbours(llm, prompt, runs, max_tokens):
    """The different results that one prompt gets. Each call has a few copies of it."""
    draw, results, copies = random.Random(0), [], 10
    while len(results) < runs:
        prompts = [
            draw.choices(range(llm.vocab_size), k=draw.randint(1, 2 * len(prompt)))
            for _ in range(draw.randint(0, 40))
        ]
        prompts += [prompt] * draw.randint(1, copies)
        draw.shuffle(prompts)
        llm._engine.step_tokens = draw.choice([64, 500, 8192])
        answers = llm.generate(prompts, max_tokens, temperature=1.0, seed=0, ignore_eos=True)
        results += [
            tuple(a.token_ids) for p, a in zip(prompts, answers, strict=True) if p is prompt
        ]
    return set(results)


def test_sampled_tokens_do_not_depend_on_the_neighbours(tmp_path, device):
    save_case(tmp_path, "qwen3_moe")
    assert len(sampled_among_neighbours(load(tmp_path, device), [*range(40)], 30, 40)) == 1


@pytest.mark.slow
def test_a_thousand_runs_of_a_large_model(tmp_path, device):
    if device.type == "cpu":
        pytest.skip("it takes a GPU")
    config = CONFIGS["qwen3-30b-a3b"] | {"num_hidden_layers": 4}
    prompt = torch.randint(config["vocab_size"], (300,)).tolist()
    load_large = partial(RandomLLM, write_config(config, tmp_path), device, cache_tokens=65536)
    llm = load_large(batch_invariant=True)
    assert len(sampled_among_neighbours(llm, prompt, 1000, 64)) == 1
    # Without the option, the same runs do differ.
    assert len(sampled_among_neighbours(load_large(), prompt, 100, 64)) > 1

"""The plug-in against vLLM's own kernels, with torch.compile and CUDA graphs."""

import sys
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import save_file

from opyard._bench.random_models import CONFIGS, RandomFiles, write_config
from opyard._cli import main

from ... import tiny_models
from .runs import job, logprob_error, run_jobs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no NVIDIA GPU"),
    pytest.mark.skipif(not find_spec("vllm"), reason="vllm is not installed"),
]
# Every token takes all the experts, so that rounding changes no route. Marlin needs these widths.
SIZES = dict(num_hidden_layers=2, vocab_size=512, hidden_size=512, num_attention_heads=4)
SIZES |= dict(
    num_key_value_heads=2, moe_intermediate_size=256, num_experts=8, num_experts_per_tok=8
)
# The three are read in one step that no graph holds, and decoded in graphs for four, two and one.
PROMPTS = [[(7 * place + length) % 509 for place in range(length)] for length in (100, 17, 3)]
NEW_TOKENS = [9, 6, 3]
TOLERANCE = 0.03  # four times bfloat16's epsilon


def random_awq(folder):
    """The model of `opyard bench vllm`, made small."""
    config = CONFIGS["qwen3-30b-a3b"] | SIZES
    save_file(
        dict(RandomFiles(config, torch.device("cpu")).tensors()), folder / "model.safetensors"
    )
    return write_config(config, folder)


def with_shared_experts(folder):
    """vLLM runs those on a second stream."""
    sizes = SIZES | dict(shared_expert_intermediate_size=256, initializer_range=0.03)
    tiny_models.save(folder / "floats", "qwen2_moe", **sizes)
    paths = str(folder / "floats"), str(folder / "int4")
    main(["quantize", *paths, "--all-layers", "--device", "cuda"])
    return folder / "int4"


@pytest.mark.parametrize("save", [random_awq, with_shared_experts])
def test_log_probabilities_are_those_of_vllms_own_kernels(save, tmp_path):
    model = save(tmp_path)
    jobs = {"ours": job(model, PROMPTS, NEW_TOKENS)}
    ours = run_jobs(sys.executable, jobs, tmp_path)["ours"]
    assert "error" not in ours, ours["error"]
    assert list(ours["modules"]) == ["int4 at slot 0"]

    # vLLM's kernels are given the same texts as prompts, since they might choose other tokens.
    texts = [token_ids[:-1] for token_ids in ours["token_ids"]]
    jobs = {"own": job(model, texts, [1] * len(texts), quantization=None, enforce_eager=True)}
    own = run_jobs(sys.executable, jobs, tmp_path)["own"]
    assert "error" not in own, own["error"]
    assert not own["modules"]
    errors = list(map(logprob_error, ours["logprobs"], own["logprobs"]))
    print("errors:", errors)
    assert max(errors) < TOLERANCE
    assert ours["graphs"] > 0

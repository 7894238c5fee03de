"""The plug-in in a real vLLM, on the CPU, against transformers on the dequantised weights."""

import pytest
import torch

from .. import tiny_models
from ..integrations.vllm.cases import CASES, FLOATS, SIZES, packed
from ..integrations.vllm.runs import job, logprob_error, row_python, run_jobs

PROMPTS = [[(7 * place + 3) % 31 for place in range(20)], [5, 1, 30]]
NEW_TOKENS = [4, 2]
TOLERANCE = 0.005  # float16's rounding gives up to half of it
# The bytes that a rank holds for the quantised layers, over those of the checkpoint.
LARGEST_SHARE = {1: 1.15, 2: 0.7}
EAGER = {
    "enforce_eager": True,
    "dtype": "float16",
    # With the CPU build's rotary kernel, even unquantised latent attention is wrong.
    "compilation_config": {"custom_ops": ["-rotary_embedding"]},
}
COMPILED = "awq-shared-experts"
EXPERT_PARALLEL = "awq-shared-experts", "gptq-reordered-router-and-head", "mxfp4-gpt-oss"
REFUSALS = {
    "lora": "LoRA (--enable-lora) is not supported",
    "floats": "is not quantised; `opyard quantize` saves a copy that is",
    "rearranged": "vLLM's model rearranges it",
}


def eager(folder, **options):
    return job(folder, PROMPTS, NEW_TOKENS, **EAGER | options)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    torch.manual_seed(0)
    return {name: save(tmp_path_factory.mktemp(name)) for name, (save, _) in CASES.items()}


@pytest.fixture(scope="module")
def one_rank(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one-rank")
    tiny_models.save(folder / "floats", "llama", torch.float16, **SIZES)
    falcon = packed("falcon", FLOATS["mxfp4"], ".*key_value", head_dim=None, multi_query=False)
    rearranged, _ = falcon(folder / "falcon")
    jobs = {name: eager(model) for name, (model, _) in models.items()}
    jobs["compiled"] = eager(models[COMPILED][0], enforce_eager=False)
    jobs["lora"] = eager(models["compressed-int8"][0], enable_lora=True)
    jobs |= {"floats": eager(folder / "floats"), "rearranged": eager(rearranged)}
    return run_jobs(row_python(), jobs, folder)


@pytest.fixture(scope="module")
def two_ranks(models, tmp_path_factory):
    jobs = {name: eager(model) for name, (model, _) in models.items()}
    for name in EXPERT_PARALLEL:
        jobs[f"{name}, experts"] = eager(models[name][0], enable_expert_parallel=True)
    return run_jobs(row_python(), jobs, tmp_path_factory.mktemp("two-ranks"), ranks=2)


@torch.no_grad()
def check(result, name, models, ranks):
    folder, exact = models[name]
    assert "error" not in result, result["error"]
    for token_ids, logprobs in zip(result["token_ids"], result["logprobs"], strict=True):
        logits = exact(torch.tensor([token_ids[:-1]])).logits[0]
        assert logprob_error(logprobs, logits.log_softmax(-1)) < TOLERANCE
    _, counts = CASES[name]
    assert result["modules"] == {f"{format} at slot 0": n for format, n in counts.items()}
    assert result["bytes"] / (folder / "model.safetensors").stat().st_size < LARGEST_SHARE[ranks]


@pytest.mark.parametrize("name", CASES)
def test_one_rank(name, models, one_rank):
    check(one_rank[name], name, models, 1)


def test_torch_compile(models, one_rank):
    check(one_rank["compiled"], COMPILED, models, 1)


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_served_is_refused_by_name(name, one_rank):
    error = one_rank[name]["error"]
    assert "--quantization opyard: " in error and REFUSALS[name] in error


@pytest.mark.parametrize("name", CASES)
def test_tensor_parallelism(name, models, two_ranks):
    check(two_ranks[name], name, models, 2)


@pytest.mark.parametrize("name", EXPERT_PARALLEL)
def test_expert_parallelism(name, models, two_ranks):
    check(two_ranks[f"{name}, experts"], name, models, 2)

"""Every family against transformers. It needs no packer, so it runs on any device's machine."""

import pytest
import torch

import opyard
from ops.common.wna16 import quantize
from opyard._models import families

from ..edits import edit_config, edit_tensor
from .cases import CASES, DEEPSEEK_YARN, FAMILIES, LLAMA3, YARN, save_case
from .comparison import assert_same_logits, logit_errors


def test_every_family_has_a_case():
    assert sorted([*FAMILIES, "kimi_k2"]) == families.FAMILIES


@pytest.mark.parametrize("case", CASES)
def test_unquantised(tmp_path, device, case):
    assert_same_logits(tmp_path, save_case(tmp_path, case), device, bit=None)


def round_in_place(weight, bit, dtype):
    group_size = 64 if weight.shape[-1] % 64 == 0 else 32
    if bit == 8 and weight.shape[-1] % 128 == 0:
        group_size = 128
    stack = weight.view(-1, *weight.shape[-2:])
    rounded = quantize(stack, bit, group_size, dtype)
    for expert, matrix in enumerate(stack):
        matrix.copy_(rounded.dequantize(expert, bit, torch.float32))


@torch.no_grad()
def apply_default_mix(model, dtype):
    """What the manual says that the runner does to an unquantised checkpoint."""
    weights = dict(model.named_parameters())
    has_experts = any(".experts." in name for name in weights)
    stay_whole = ["norm", "bias", "gate.weight", "router", "kv_b_proj", "sinks"]
    if not model.config.tie_word_embeddings:
        stay_whole.append("embed_tokens")
    for name, weight in weights.items():
        if not any(part in name for part in stay_whole):
            is_most = ".experts." in name if has_experts else ".mlp." in name
            if is_most and model.config.model_type == "gpt_oss":
                weight = weight.mT
            round_in_place(weight, 4 if is_most else 8, dtype)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_mix(tmp_path, device, family):
    dtype = torch.bfloat16 if FAMILIES.index(family) % 2 == 0 else torch.float16
    exact = save_case(tmp_path, family, dtype)
    apply_default_mix(exact, dtype)
    assert_same_logits(tmp_path, exact, device)


def test_kimi_k2(tmp_path, device):
    exact = save_case(tmp_path, "deepseek_v3")
    edit_config(model_type="kimi_k2", scoring_func="sigmoid", topk_method="noaux_tc")(tmp_path)
    assert_same_logits(tmp_path, exact, device, bit=None)


@pytest.mark.parametrize(
    ("case", "wrong"),
    [
        ("mistral", {"sliding_window": 19}),
        ("llama", {"rope_parameters": LLAMA3 | {"high_freq_factor": 3.5}}),
        ("qwen2", {"rope_parameters": YARN | {"truncate": False}}),
        ("granite", {"residual_multiplier": 0.51}),
        ("deepseek_v3", {"rope_parameters": DEEPSEEK_YARN | {"mscale": 0.9}}),
        ("deepseek_v3", {"routed_scaling_factor": 1.3}),
    ],
)
def test_the_comparison_sees_a_slightly_wrong_setting(tmp_path, case, wrong):
    exact = save_case(tmp_path, case)
    edit_config(**wrong)(tmp_path)
    assert logit_errors(tmp_path, exact, "cpu", ["prefill"], bit=None)["prefill"] > 1


def test_a_tied_head_is_stored_once(tmp_path):
    save_case(tmp_path, "llama")
    tied = opyard.LLM(tmp_path).weight_bytes
    edit_tensor("lm_head.weight", lambda _: torch.randn(96, 64).half())(tmp_path)
    embedding_bytes = 96 * 64 * 2
    assert opyard.LLM(tmp_path).weight_bytes == tied + embedding_bytes


def test_a_stored_head_that_differs_from_its_tied_embedding_is_used(tmp_path):
    exact = save_case(tmp_path, "llama")
    head = torch.randn(96, 64).half()
    edit_tensor("lm_head.weight", lambda _: head)(tmp_path)
    exact.lm_head.weight = torch.nn.Parameter(head.float())
    assert_same_logits(tmp_path, exact, "cpu", bit=None)

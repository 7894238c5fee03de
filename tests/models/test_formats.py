"""Quantised checkpoints, against the models that their own packers dequantise."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard

from ..checkpoints.folders import ASYMMETRIC, METHODS
from ..edits import edit_quantization, edit_tensors
from ..packers import CompressedTensors, Gptq, convert
from .cases import FAMILIES, save_case
from .comparison import assert_same_logits


def make(folder, family, packer, dtype=torch.float16, **options):
    save_case(folder / "source", family, dtype)
    packed, real = convert(folder / "source", folder, packer, **options)
    return packed, AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32)


def pairs():
    """Each family gets one method, and all three in the slow run."""
    for number, family in enumerate(FAMILIES):
        usual = list(METHODS)[number % len(METHODS)]
        for method in METHODS:
            yield pytest.param(family, method, marks=() if method == usual else pytest.mark.slow)


@pytest.mark.parametrize(("family", "method"), list(pairs()))
def test_methods(tmp_path, device, family, method):
    assert_same_logits(*make(tmp_path, family, METHODS[method]), device)


@pytest.mark.parametrize(
    ("family", "packer"),
    [
        ("qwen2", Gptq(dynamic={".*v_proj": {"bits": 8}, "-:.*up_proj": {}})),
        ("glm4_moe", Gptq(dynamic={"-:.*shared_experts": {}})),
        ("olmoe", CompressedTensors([r"re:.*s\.0\.mlp"], all=(["Linear"], ASYMMETRIC))),
    ],
)
def test_layers_that_differ_or_were_left_whole(tmp_path, device, family, packer):
    assert_same_logits(*make(tmp_path, family, packer), device)


def test_quantised_routers_and_head_in_bfloat16(tmp_path, device):
    made = make(tmp_path, "deepseek_v3", METHODS["gptq"], torch.bfloat16, layers=".*(gate|head)")
    assert_same_logits(*made, device)


def test_auto_round(tmp_path):
    packed, exact = make(tmp_path, "qwen3_moe", Gptq())
    edit_quantization(quant_method="auto-round", packing_format="auto_round:auto_gptq")(packed)
    assert_same_logits(packed, exact, "cpu")


def test_the_biases_of_zero_that_auto_gptq_saved(tmp_path):
    packed, exact = make(tmp_path, "deepseek_v3", Gptq())

    def add_them(tensors):
        for name in [name for name in tensors if name.endswith(".scales")]:
            tensors[name.replace("scales", "bias")] = torch.zeros_like(tensors[name][0])

    edit_tensors(add_them)(packed)
    assert_same_logits(packed, exact, "cpu")


def test_bit_does_not_change_a_quantised_checkpoint(tmp_path):
    packed, _ = make(tmp_path, "mixtral", METHODS["compressed"], layers=r".*\.w\d")
    expected = opyard.LLM(packed).logits([1, 2, 3])
    for bit in 4, 8:
        with pytest.warns(UserWarning, match="is quantised already"):
            assert torch.equal(opyard.LLM(packed, bit=bit).logits([1, 2, 3]), expected)

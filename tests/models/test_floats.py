"""The runner on FP8, MXFP4 and NVFP4 checkpoints, against the dequantised models."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

import opyard

from ..checkpoints.test_floats import MODELOPT, PACKERS
from ..edits import drop_tensor, edit_config, edit_tensor
from ..float_packers import CompressedFloats, save_gpt_oss
from .comparison import assert_same_logits, logit_errors
from .test_formats import make


@pytest.mark.parametrize(
    ("family", "name", "dtype"),
    [
        ("qwen3_moe", "fp8-blocks", torch.bfloat16),
        ("deepseek_v3", "compressed-partial-blocks", torch.float16),
        ("granitemoe", "mxfp4", torch.bfloat16),
        ("mixtral", "nvfp4", torch.float16),
        ("qwen2_moe", "mixed", torch.float16),
    ],
)
def test_methods(tmp_path, device, family, name, dtype):
    assert_same_logits(*make(tmp_path, family, PACKERS[name], dtype), device)


def test_integers_beside_fp8(tmp_path):
    packer = CompressedFloats({"re:.*(gate|up|q)_proj": "W4A16", "Linear": "MXFP8"}, group_size=32)
    assert_same_logits(*make(tmp_path, "olmoe", packer), "cpu", ways=["prefill"])


def test_experts_that_are_partly_floats_are_dequantised(tmp_path):
    made = make(tmp_path, "olmoe", PACKERS["nvfp4"], layers=".*up_proj")
    with pytest.warns(UserWarning, match="experts are dequantised, since some"):
        assert_same_logits(*made, "cpu", ways=["prefill"])


def test_a_quantised_embedding_stays_quantised(tmp_path, device):
    packed, exact = make(tmp_path, "qwen3", PACKERS["fp8-tensor"], layers=".*embed_tokens")
    assert_same_logits(packed, exact, device, ways=["prefill"])
    whole = opyard.LLM(tmp_path / "real", bit=None).weight_bytes
    assert opyard.LLM(packed).weight_bytes < whole


def dequantised_modelopt():
    config = AutoConfig.from_pretrained(MODELOPT)
    del config.quantization_config
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    tensors = load_file(MODELOPT / "model.safetensors")
    model.load_state_dict(tensors | load_file(MODELOPT / "dequantised.safetensors"), strict=False)
    return model


def test_modelopt(device):
    assert_same_logits(MODELOPT, dequantised_modelopt(), device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gpt_oss(tmp_path, device, dtype):
    assert_same_logits(tmp_path, save_gpt_oss(tmp_path, dtype), device)


LAYER = "model.layers.1"


@pytest.mark.parametrize(
    "wrong",
    [
        edit_config(swiglu_limit=1.1),
        edit_config(swiglu_alpha=1.5),
        edit_tensor(f"{LAYER}.self_attn.sinks", torch.zeros_like),
        edit_tensor(f"{LAYER}.mlp.experts.down_proj_bias", torch.zeros_like),
    ],
)
def test_the_comparison_sees_a_slightly_wrong_gpt_oss(tmp_path, wrong):
    exact = save_gpt_oss(tmp_path)
    wrong(tmp_path)
    assert logit_errors(tmp_path, exact, "cpu", ["prefill"])["prefill"] > 1


@pytest.mark.parametrize("load", [opyard.LLM, opyard.load_model])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor(f"{LAYER}.mlp.experts.down_proj_bias"), "lacks the bias of .*down_proj"),
        (drop_tensor(f"{LAYER}.mlp.experts.down_proj_scales"), "lacks .*down_proj.scales"),
        (drop_tensor(f"{LAYER}.mlp.router.bias"), "lacks .*router.bias"),
        (edit_tensor(f"{LAYER}.mlp.experts.down_proj_x", lambda _: torch.ones(1)), "no place for"),
        (edit_config(quantization_config=None), "_blocks is quantised, but there are no settings"),
    ],
)
def test_a_damaged_gpt_oss_is_refused(tmp_path, load, damage, message):
    save_gpt_oss(tmp_path)
    damage(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=message):
        load(tmp_path)

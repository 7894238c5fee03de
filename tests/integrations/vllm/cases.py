"""Tiny checkpoints of each format, with sizes at which two ranks must split their groups."""

import torch
from transformers import AutoModelForCausalLM

from ... import tiny_models
from ...checkpoints.test_floats import PACKERS as FLOATS
from ...float_packers import CompressedFloats, save_gpt_oss
from ...packers import Awq, CompressedTensors, Gptq, convert

# Every token takes all the experts, each with its own weight, so that rounding changes no route.
SIZES = dict(hidden_size=192, head_dim=32, num_attention_heads=6, initializer_range=0.05)
SIZES |= dict(intermediate_size=192, moe_intermediate_size=192, num_experts_per_tok=4)
ASYMMETRIC_8 = dict(num_bits=8, group_size=64, symmetric=False)
LATENT = dict(
    kv_lora_rank=512, qk_rope_head_dim=64, head_dim=64, qk_nope_head_dim=64, v_head_dim=64
)


def packed(family, packer, layers=None, **sizes):
    def save(folder):
        given = {key: size for key, size in (SIZES | sizes).items() if size is not None}
        tiny_models.save(folder / "source", family, torch.float16, **given)
        options = {"layers": layers} if layers else {}
        quantised, real = convert(folder / "source", folder, packer, **options)
        return quantised, AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32)

    return save


def gpt_oss(folder):
    return folder, save_gpt_oss(folder, head_dim=64, num_experts_per_tok=4)


class ModelOptNvfp4(CompressedFloats):
    """NVFP4 under ModelOpt's names. The model that it exported has heads too small for vLLM."""

    def __init__(self):
        super().__init__("NVFP4A16")

    def settings(self):
        return {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16}

    def pack(self, name, weight):
        packed, real = super().pack(name, weight)
        tensors = {
            "weight": packed["weight_packed"],
            "weight_scale": packed["weight_scale"],
            "weight_scale_2": 1 / packed["weight_global_scale"].squeeze(),
            "input_scale": torch.tensor(0.01),
        }
        for part in "kv":
            if name.endswith(f".{part}_proj"):
                tensors[f"{part}_scale"] = torch.tensor(0.5)
        return tensors, real


# Each is the function that saves it and gives the same model in float32, and then how many packed
# projections of each format must serve it.
CASES = {
    "awq-shared-experts": (
        packed("qwen2_moe", Awq(64), shared_expert_intermediate_size=192),
        {"int4": 12},
    ),
    "gptq-reordered-router-and-head": (
        packed(
            "qwen3_moe",
            Gptq(group_size=64, sym=False, desc_act=True),
            layers=r".*(proj|gate|lm_head)",
            num_key_value_heads=1,
            num_experts=8,
            num_experts_per_tok=8,
        ),
        {"int4": 14},
    ),
    "compressed-int8": (
        packed("mixtral", CompressedTensors(all=(["Linear"], ASYMMETRIC_8))),
        {"int8": 8},
    ),
    "fp8-blocks": (packed("olmoe", FLOATS["fp8-blocks"]), {"fp8": 8}),
    "mxfp4-stored-joined": (packed("phi3", FLOATS["mxfp4"], intermediate_size=96), {"mxfp4": 8}),
    "mxfp4-gpt-oss": (gpt_oss, {"mxfp4": 4}),
    "nvfp4-beside-fp8": (packed("qwen3_moe", FLOATS["mixed"]), {"nvfp4": 8, "fp8": 4}),
    "nvfp4-modelopt": (packed("qwen3_moe", ModelOptNvfp4()), {"nvfp4": 8}),
    "latent-attention": (
        packed(
            "deepseek_v3",
            FLOATS["compressed-partial-blocks"],
            **LATENT,
            **dict(num_key_value_heads=6, n_routed_experts=4, n_group=1, topk_group=1),
            **dict(topk_method="noaux_tc", scoring_func="sigmoid"),  # which vLLM must be told
        ),
        {"fp8": 14},
    ),
}

"""Tiny models that use every setting which the runner implements."""

import copy

import torch

from .. import tiny_models

# The short original contexts and small thetas make every part of each ramp matter in 40 tokens.
LINEAR = {"rope_type": "linear", "factor": 4.0, "rope_theta": 100.0}
LLAMA3 = {
    **{"rope_type": "llama3", "factor": 8.0, "rope_theta": 100.0},
    **{"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32},
}
YARN = {
    **{"rope_type": "yarn", "factor": 4.0, "rope_theta": 100.0},
    **{"beta_fast": 4.0, "original_max_position_embeddings": 64},
}
DEEPSEEK_YARN = YARN | {"mscale": 1.0, "mscale_all_dim": 0.7}

DEEPSEEK = tiny_models.SIZES["deepseek_v3"]
GLM = dict(n_routed_experts=8, moe_intermediate_size=32, head_dim=32, routed_scaling_factor=1.5)
GRANITE = dict(
    embedding_multiplier=3.0, attention_multiplier=0.4, residual_multiplier=0.5, logits_scaling=6.0
)
WINDOW = dict(use_sliding_window=True, sliding_window=5, max_window_layers=1)

# A case is named after its family, up to any "-".
CASES = {
    "llama": dict(rope_parameters=LLAMA3, tie_word_embeddings=True),
    "llama-biases": dict(rope_parameters=LINEAR, attention_bias=True, mlp_bias=True, head_dim=48),
    "llama-gelu": dict(hidden_act="gelu_pytorch_tanh", num_key_value_heads=4, rms_norm_eps=0.01),
    "mistral": dict(sliding_window=18, num_key_value_heads=1),
    "mixtral": dict(sliding_window=5),
    "mixtral-gelu": dict(hidden_act="gelu"),
    "qwen2": dict(rope_parameters=YARN, **WINDOW),
    "qwen2_moe": WINDOW,
    "qwen2_moe-sparse-step": dict(decoder_sparse_step=2, norm_topk_prob=True, qkv_bias=False),
    "qwen3": dict(
        head_dim=128, rope_parameters=YARN | {"attention_factor": 0.8, "truncate": False}
    ),
    "qwen3_moe": dict(head_dim=64, norm_topk_prob=True, attention_bias=True, **WINDOW),
    "olmoe": dict(clip_qkv=1.0),
    "granite": GRANITE,
    "granitemoe": GRANITE,
    "deepseek_v2": DEEPSEEK | dict(q_lora_rank=None, rope_parameters=DEEPSEEK_YARN),
    "deepseek_v2-groups": DEEPSEEK
    | dict(topk_method="group_limited_greedy", num_experts_per_tok=3),
    "deepseek_v3": dict(rope_parameters=DEEPSEEK_YARN),
    "deepseek_v3-neox": dict(rope_interleave=False, attention_bias=True, norm_topk_prob=False),
    "deepseek_v3-real-heads": dict(
        kv_lora_rank=512, qk_rope_head_dim=64, qk_nope_head_dim=128, v_head_dim=128
    ),
    "glm4_moe": GLM | dict(use_qk_norm=True, attention_bias=True),
    "gpt_oss": dict(rope_parameters=YARN | {"truncate": False}),
}
FAMILIES = [case for case in CASES if "-" not in case]


def save_case(folder, case, dtype=torch.float16):
    """Returns the same weights as a model in float32."""
    settings = copy.deepcopy(CASES[case]) | {"max_position_embeddings": 256}
    model = tiny_models.build(case.partition("-")[0], dtype, **settings)
    model.save_pretrained(folder)
    return model.float()

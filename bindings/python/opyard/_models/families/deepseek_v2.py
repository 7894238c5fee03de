"""DeepSeek-V2: latent attention, shared experts, and a softmax router that may be group-limited."""

from typing import Any

from ..architecture import Architecture, LatentAttentionSpec, MoeSpec
from ..settings import Settings
from . import llama

DEFAULTS = llama.DEFAULTS | {
    "vocab_size": 102400,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 64,
    "n_shared_experts": 2,
    "moe_intermediate_size": 1407,
}


def read_groups(settings: Settings) -> dict[str, int]:
    return {"groups": settings.integer("n_group"), "top_groups": settings.integer("topk_group")}


def read_moe(settings: Settings, other_count_key: str, **more: Any) -> MoeSpec:
    settings.choice("moe_layer_freq", [1])
    shared_experts = settings.integer("n_shared_experts", 0, lowest=0)
    return MoeSpec.read(
        settings,
        count_keys=[other_count_key, "n_routed_experts"],
        size_key="moe_intermediate_size",
        routed_scale=settings.number("routed_scaling_factor", 1),
        dense_layers=range(settings.integer("first_k_dense_replace", 0, lowest=0)),
        shared_size=shared_experts * settings.integer("moe_intermediate_size"),
        **more,
    )


def describe(settings: Settings) -> Architecture:
    settings.choice("scoring_func", ["softmax"])
    groups = {}
    if settings.choice("topk_method", ["greedy", "group_limited_greedy"]) != "greedy":
        groups = read_groups(settings)
    bias = settings.flag("mlp_bias")
    # transformers never renormalizes for this family, whatever norm_topk_prob says.
    moe = read_moe(settings, "num_experts", renormalize=False, shared_bias=bias, **groups)
    attention = LatentAttentionSpec.read(settings, is_neox=False)
    return Architecture.read(settings, attention, moe=moe, mlp_bias=bias)

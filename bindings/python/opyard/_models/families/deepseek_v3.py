"""DeepSeek-V3 and R1: DeepSeek-V2 with a sigmoid router that has a correction bias."""

from ..architecture import Architecture, LatentAttentionSpec, MoeSpec
from ..settings import Settings
from . import deepseek_v2

DEFAULTS = deepseek_v2.DEFAULTS | {
    "vocab_size": 129280,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_hidden_layers": 61,
    "num_attention_heads": 128,
    "max_position_embeddings": 4096,
    "rope_interleave": True,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048,
    "n_group": 8,
    "topk_group": 4,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "first_k_dense_replace": 3,
}


def read_moe(settings: Settings) -> MoeSpec:
    settings.choice("scoring_func", ["sigmoid"])
    settings.choice("topk_method", ["noaux_tc"])
    return deepseek_v2.read_moe(
        settings,
        "num_local_experts",
        scoring="sigmoid",
        renormalize=settings.flag("norm_topk_prob"),
        **deepseek_v2.read_groups(settings),
    )


def describe(settings: Settings) -> Architecture:
    attention = LatentAttentionSpec.read(settings, is_neox=not settings.flag("rope_interleave"))
    return Architecture.read(settings, attention, moe=read_moe(settings))

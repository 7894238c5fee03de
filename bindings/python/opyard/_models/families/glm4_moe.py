"""GLM-4.5: DeepSeek-V3's experts, with ordinary attention that rotates half of each head."""

from ..architecture import Architecture, AttentionSpec
from ..settings import Settings
from . import deepseek_v3

DEFAULTS: dict[str, object] = {
    "vocab_size": 151552,
    "hidden_size": 4096,
    "intermediate_size": 10944,
    "num_hidden_layers": 46,
    "num_attention_heads": 96,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "partial_rotary_factor": 0.5,
    "n_routed_experts": 128,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 1408,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "first_k_dense_replace": 1,
}


def describe(settings: Settings) -> Architecture:
    attention = AttentionSpec.read(
        settings,
        partial_rotary=True,
        qkv_bias=settings.flag("attention_bias"),
        qk_norm="each head" if settings.flag("use_qk_norm") else None,
    )
    return Architecture.read(settings, attention, moe=deepseek_v3.read_moe(settings))

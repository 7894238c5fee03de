"""OLMoE: one norm over all the query heads, and one over all the key heads."""

from ..architecture import Architecture, AttentionSpec, MoeSpec
from ..settings import Settings

DEFAULTS: dict[str, object] = {
    "vocab_size": 50304,
    "hidden_size": 2048,
    "intermediate_size": 2048,
    "num_hidden_layers": 16,
    "num_attention_heads": 16,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "num_experts": 64,
    "num_experts_per_tok": 8,
}


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    attention = AttentionSpec.read(
        settings,
        qkv_bias=bias,
        output_bias=bias,
        qk_norm="all heads",
        clip=settings.number("clip_qkv") if settings.has("clip_qkv") else None,
    )
    moe = MoeSpec.read(
        settings,
        count_keys=["num_local_experts", "num_experts"],
        size_key="intermediate_size",
        renormalize=settings.flag("norm_topk_prob"),
    )
    return Architecture.read(settings, attention, moe=moe)

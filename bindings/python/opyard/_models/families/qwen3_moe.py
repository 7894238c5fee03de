"""Qwen3-MoE: Qwen3's attention, and routed experts with no shared one."""

from ..architecture import Architecture, AttentionSpec
from ..settings import Settings
from . import qwen2, qwen2_moe

DEFAULTS = qwen2.DEFAULTS | {
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 24,
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "decoder_sparse_step": 1,
}


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    attention = AttentionSpec.read(
        settings,
        qkv_bias=bias,
        output_bias=bias,
        qk_norm="each head",
        window=qwen2.window_if_used(settings),
    )
    moe = qwen2_moe.read_moe(settings, count_keys=["num_local_experts", "num_experts"])
    return Architecture.read(settings, attention, moe=moe)

"""Qwen2-MoE: routed experts beside a shared one, which has a gate of its own."""

from typing import Any

from ..architecture import Architecture, AttentionSpec, MoeSpec, layers_without_window
from ..settings import Settings
from . import qwen2

DEFAULTS = qwen2.DEFAULTS | {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "qkv_bias": True,
    "num_experts": 60,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408,
    "shared_expert_intermediate_size": 5632,
    "decoder_sparse_step": 1,
}


def read_moe(settings: Settings, count_keys: list[str], **more: Any) -> MoeSpec | None:
    if settings.get(settings.spelling(*count_keys)) == 0:
        return None
    step, listed = settings.integer("decoder_sparse_step"), settings.items("mlp_only_layers")
    layers = range(settings.integer("num_hidden_layers"))
    return MoeSpec.read(
        settings,
        count_keys=count_keys,
        size_key="moe_intermediate_size",
        renormalize=settings.flag("norm_topk_prob"),
        dense_layers={layer for layer in layers if layer in listed or (layer + 1) % step != 0},
        **more,
    )


def describe(settings: Settings) -> Architecture:
    windowed = range(0, settings.integer("max_window_layers", 0, lowest=0), 2)
    layers = range(settings.integer("num_hidden_layers"))
    unwindowed = {layer for layer in layers if layer not in windowed}
    attention = AttentionSpec.read(
        settings,
        qkv_bias=settings.flag("qkv_bias"),
        window=qwen2.window_if_used(settings),
        layers_without_window=layers_without_window(settings, default=unwindowed),
    )
    moe = read_moe(
        settings,
        count_keys=["num_experts"],
        shared_size=settings.integer("shared_expert_intermediate_size"),
        shared_name="shared_expert",
        shared_gate_name="shared_expert_gate",
    )
    return Architecture.read(settings, attention, moe=moe)

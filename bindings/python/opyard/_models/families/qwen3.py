"""Qwen3: Qwen2 with a norm on each query and key head, in place of the biases."""

from ..architecture import Architecture, AttentionSpec
from ..settings import Settings
from . import qwen2

DEFAULTS = qwen2.DEFAULTS | {
    "head_dim": 128,
}


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    attention = AttentionSpec.read(
        settings, qkv_bias=bias, output_bias=bias, qk_norm="each head", **qwen2.windows(settings)
    )
    return Architecture.read(settings, attention)

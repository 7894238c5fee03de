"""Granite: Llama with four multipliers."""

from ..architecture import Architecture, AttentionSpec
from ..settings import Settings
from . import llama

DEFAULTS = llama.DEFAULTS


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    attention = AttentionSpec.read(
        settings, qkv_bias=bias, output_bias=bias, scale=settings.number("attention_multiplier", 1)
    )
    return Architecture.read(
        settings,
        attention,
        mlp_bias=settings.flag("mlp_bias"),
        embedding_scale=settings.number("embedding_multiplier", 1),
        residual_scale=settings.number("residual_multiplier", 1),
        logit_scale=1 / settings.number("logits_scaling", 1),
    )

"""Llama, and the many models that share its architecture, such as SmolLM2."""

from ..architecture import Architecture, AttentionSpec
from ..settings import Settings

DEFAULTS: dict[str, object] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
}


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    attention = AttentionSpec.read(settings, qkv_bias=bias, output_bias=bias)
    return Architecture.read(settings, attention, mlp_bias=settings.flag("mlp_bias"))

"""gpt-oss: sinks, a window in every other layer, biases throughout, and a clamped activation."""

from ..architecture import Architecture, AttentionSpec, MoeSpec, layers_without_window, read_window
from ..settings import Settings

DEFAULTS: dict[str, object] = {
    "vocab_size": 201088,
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_hidden_layers": 36,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "attention_bias": True,
    "sliding_window": 128,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 150000.0,
    "rope_parameters": {
        "rope_type": "yarn",
        "factor": 32.0,
        "truncate": False,
        "original_max_position_embeddings": 4096,
    },
    "num_local_experts": 128,
    "num_experts_per_tok": 4,
    "swiglu_alpha": 1.702,
    "swiglu_limit": 7.0,
}


def describe(settings: Settings) -> Architecture:
    bias = settings.flag("attention_bias")
    odd_layers = range(1, settings.integer("num_hidden_layers"), 2)
    attention = AttentionSpec.read(
        settings,
        qkv_bias=bias,
        output_bias=bias,
        sinks=True,
        window=read_window(settings),
        layers_without_window=layers_without_window(settings, default=odd_layers),
    )
    moe = MoeSpec.read(
        settings,
        count_keys=["num_experts", "num_local_experts"],
        size_key="intermediate_size",
        renormalize=True,  # which equals a softmax over the chosen logits
        bias=True,
        clamped_swiglu=(settings.number("swiglu_alpha"), settings.number("swiglu_limit")),
    )
    return Architecture.read(settings, attention, moe=moe)

"""Qwen2 and Qwen2.5: biased queries, keys and values, and an optional window in the last layers."""

from typing import Any

from ..architecture import Architecture, AttentionSpec, layers_without_window, read_window
from ..settings import Settings
from . import llama

DEFAULTS = llama.DEFAULTS | {
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
    "sliding_window": 4096,
    "max_window_layers": 28,
}


def window_if_used(settings: Settings) -> int:
    return read_window(settings) if settings.flag("use_sliding_window") else 0


def windows(settings: Settings) -> dict[str, Any]:
    first_layers = range(settings.integer("max_window_layers", 0, lowest=0))
    return {
        "window": window_if_used(settings),
        "layers_without_window": layers_without_window(settings, default=first_layers),
    }


def describe(settings: Settings) -> Architecture:
    attention = AttentionSpec.read(settings, qkv_bias=True, **windows(settings))
    return Architecture.read(settings, attention)

"""Mistral: Llama with a sliding window."""

from ..architecture import Architecture, AttentionSpec, layers_without_window, read_window
from ..settings import Settings
from . import llama

DEFAULTS = llama.DEFAULTS | {
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
}


def describe(settings: Settings) -> Architecture:
    attention = AttentionSpec.read(
        settings,
        window=read_window(settings),
        layers_without_window=layers_without_window(settings, default=()),
    )
    return Architecture.read(settings, attention)

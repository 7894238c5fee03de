"""Mixtral: Mistral with experts in every layer."""

from ..architecture import Architecture, AttentionSpec, MoeSpec, read_window
from ..settings import Settings
from . import mistral

DEFAULTS = mistral.DEFAULTS | {
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e6,
    "sliding_window": None,
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}


def describe(settings: Settings) -> Architecture:
    attention = AttentionSpec.read(settings, window=read_window(settings))
    moe = MoeSpec.read(
        settings,
        count_keys=["num_experts", "num_local_experts"],
        size_key="intermediate_size",
        renormalize=True,
    )
    return Architecture.read(settings, attention, moe=moe)

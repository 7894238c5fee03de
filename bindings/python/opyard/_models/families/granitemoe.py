"""GraniteMoE: Granite with experts in every layer."""

from dataclasses import replace

from ..architecture import Architecture, MoeSpec
from ..settings import Settings
from . import granite

DEFAULTS = granite.DEFAULTS | {
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}


def describe(settings: Settings) -> Architecture:
    moe = MoeSpec.read(
        settings,
        count_keys=["num_local_experts"],
        size_key="intermediate_size",
        renormalize=True,  # which equals a softmax over the chosen logits
    )
    return replace(granite.describe(settings), moe=moe)

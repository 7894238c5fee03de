"""Refuses a checkpoint that holds tensors which the model does not use."""

import re
from collections.abc import Iterable, Sequence

from .._runtime.errors import ArgumentError
from .methods.settings import Settings

# The scales with which other engines quantise activations and caches. No weight depends on them.
ACTIVATION_SCALE = re.compile(
    r"[._](input|output|activation|q|k|v|kv|prob)_(scale|scale_ub|global_scale|zero_point)$"
)


def _is_unused(name: str, config: Settings) -> bool:
    """Whether this is one of the tensors that checkpoints hold and inference does not need."""
    if name.endswith(".rotary_emb.inv_freq") or ACTIVATION_SCALE.search(name):
        return True
    # Layers for speculative decoding follow the model's own.
    layer = re.match(r"model\.layers\.(\d+)\.", name)
    own, extra = config.get("num_hidden_layers"), config.get("num_nextn_predict_layers")
    if layer and isinstance(own, int) and isinstance(extra, int):
        return own <= int(layer[1]) < own + extra
    return False


def refuse_left_over(names: Iterable[str], config: Settings, ignore: Sequence[str]) -> None:
    left = sorted(
        name
        for name in names
        if not _is_unused(name, config) and not any(re.search(pattern, name) for pattern in ignore)
    )
    if len(left) > 1:
        raise ArgumentError(f"the model has no place for {left[0]}, or for {len(left) - 1} more")
    if left:
        raise ArgumentError(f"the model has no place for {left[0]}")

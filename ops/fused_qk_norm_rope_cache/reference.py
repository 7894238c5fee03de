from torch import Tensor

from ..common.cache import rotated, write_slots
from ..common.maths import normalized, widen


def fused_qk_norm_rope_cache(
    positions: Tensor,
    cos_sin_cache: Tensor,
    key: Tensor,
    value: Tensor,
    slot_mapping: Tensor,
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    query_weight: Tensor | None,
    key_weight: Tensor | None,
    eps: float,
    clip: float | None,
    is_neox: bool,
) -> None:
    def clipped(heads: Tensor) -> Tensor:
        return heads if clip is None else widen(heads).clamp(-clip, clip)

    def prepared(heads: Tensor, weight: Tensor | None) -> Tensor:
        if weight is not None:
            heads = normalized(heads, eps) * weight
        return rotated(clipped(heads), positions, cos_sin_cache, is_neox)

    query.copy_(prepared(query, query_weight))
    write_slots(key_cache, slot_mapping, prepared(key, key_weight))
    write_slots(value_cache, slot_mapping, clipped(value))

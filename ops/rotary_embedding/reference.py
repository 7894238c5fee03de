from torch import Tensor

from ..common.cache import rotated


def rotary_embedding(
    positions: Tensor, cos_sin_cache: Tensor, query: Tensor, key: Tensor | None, is_neox: bool
) -> None:
    query.copy_(rotated(query, positions, cos_sin_cache, is_neox))
    if key is not None:
        key.copy_(rotated(key, positions, cos_sin_cache, is_neox))

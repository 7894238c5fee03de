"""What the references of rotary embedding and the cache writers share."""

import torch
from torch import Tensor

from .maths import widen


def write_slots(cache: Tensor, slot_mapping: Tensor, tokens: Tensor) -> None:
    pages, page_size = cache.shape[:2]
    in_range = (slot_mapping >= 0) & (slot_mapping < pages * page_size)
    slots = slot_mapping[in_range]
    cache[slots // page_size, slots % page_size] = tokens[in_range].to(cache.dtype)


def rotated(heads: Tensor, positions: Tensor, cos_sin_cache: Tensor, is_neox: bool) -> Tensor:
    """`heads` is `[T, H, D]`. A token whose position is not in the table stays as it is."""
    table_rows, width = cos_sin_cache.shape
    if is_neox:
        first, second = slice(0, width // 2), slice(width // 2, width)
    else:
        first, second = slice(0, width, 2), slice(1, width, 2)
    tokens = torch.nonzero((positions >= 0) & (positions < table_rows))[:, 0]
    cos, sin = cos_sin_cache[positions[tokens], None].tensor_split(2, -1)
    result = widen(heads).clone()
    x, y = result[tokens, :, first], result[tokens, :, second]
    result[tokens, :, first] = x * cos - y * sin
    result[tokens, :, second] = y * cos + x * sin
    return result

"""What a decoder is given for one step, and what its layers share during it."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

LayerCache = tuple[Tensor, ...]
Buffers = TypeVar("Buffers")


class Batch(NamedTuple):
    """The new tokens of S sequences, T in all, as the attention operators take them."""

    token_ids: Tensor  # int64 [T]
    positions: Tensor  # int64 [T]
    slot_mapping: Tensor  # int64 [T]
    block_table: Tensor  # int32 [S, pages]
    cu_seqlens_q: Tensor  # int32 [S + 1]
    seq_lens: Tensor  # int32 [S]


class LastTokens(NamedTuple):
    """The last of each sequence's new tokens, whose logits are the only ones needed."""

    rows: Tensor  # int64 [S], their places in the whole batch
    batch: Batch  # of these tokens alone


class Step:
    def __init__(self, batch: Batch, cos_sin: Tensor, dtype: torch.dtype) -> None:
        self.batch, self.cos_sin, self._dtype = batch, cos_sin, dtype
        self._buffers: dict[Hashable, Any] = {}

    def new_tensor(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """`[T, *shape]`, by default in the model's dtype."""
        token_ids = self.batch.token_ids
        return token_ids.new_empty(token_ids.shape[0], *shape, dtype=dtype or self._dtype)

    def buffers(self, key: Hashable, allocate: Callable[["Step"], Buffers]) -> Buffers:
        """Layers that give the same key share their buffers, which the first of them allocates.

        For one token, allocating and slicing in every layer would cost more than calling operators.
        """
        if key not in self._buffers:
            self._buffers[key] = allocate(self)
        buffers: Buffers = self._buffers[key]
        return buffers

"""What a decoder is given for one step."""

from typing import NamedTuple

from torch import Tensor

LayerCache = tuple[Tensor, ...]


class Batch(NamedTuple):
    """The new tokens of S sequences, T in all, as the attention operators take them."""

    token_ids: Tensor  # int64 [T]
    positions: Tensor  # int64 [T]
    slot_mapping: Tensor  # int64 [T]
    block_table: Tensor  # int32 [S, pages]
    cu_seqlens_q: Tensor  # int32 [S + 1]
    seq_lens: Tensor  # int32 [S]

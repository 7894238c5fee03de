"""The tensors that transformers would have, each as a part or a rearrangement of stored ones."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..._references.common.formats import dequantize
from ..._runtime.errors import ArgumentError
from ..tensors import Shape
from .blocks import format_of, to_plain
from .container import FLOAT_DTYPES, map_weights, read_weights
from .header import StoredTensor


@dataclass(frozen=True)
class Rows:
    """Some rows of a stored tensor, or of each matrix in a stack.

    Blocks run along a row, so rows can be picked and reordered without decoding them.
    """

    stored: StoredTensor
    shape: Shape
    first: int = 0
    permuted_heads: int | None = None

    @property
    def dtype(self) -> str:
        return self.stored.type.name

    def load(self, index: int | None) -> Tensor:
        """All of it, or one `index` of its first axis. Quantised rows come as their bytes."""
        if len(self.shape) != 3:
            return self._rows(0) if index is None else self._rows(0)[index]
        if index is None:
            return torch.stack([self._rows(matrix) for matrix in range(self.shape[0])])
        return self._rows(index)

    def map_stack(self) -> Tensor:
        """As `load` gives a whole stack, but as a view of the file."""
        experts, rows, _ = self.stored.shape
        whole = map_weights(self.stored).view(experts, rows, -1)
        return whole[:, self.first : self.first + self.shape[1]]

    def _rows(self, matrix: int) -> Tensor:
        count, *row_shape = self.shape[1:] if len(self.shape) == 3 else self.shape
        width = math.prod(row_shape)
        start = matrix * math.prod(self.stored.shape[1:]) + self.first * width
        rows = read_weights(self.stored, start, count * width)
        if self.permuted_heads is not None:
            # llama.cpp rotates neighbouring rows, so it interleaves the two halves of each head.
            rows = rows.view(self.permuted_heads, count // self.permuted_heads // 2, 2, -1)
            rows = rows.transpose(1, 2).flatten()
        return rows.view(count, *row_shape[:-1], -1) if row_shape else rows


def _floats(stored: StoredTensor) -> Tensor:
    data = read_weights(stored, 0, math.prod(stored.shape))
    if stored.type.name not in FLOAT_DTYPES:
        rows = data.view(math.prod(stored.shape[:-1]), -1)
        data = dequantize(format_of(stored.type), to_plain(stored.type, rows))
    return data.float().view(stored.shape)


@dataclass(frozen=True)
class LatentProjection:
    """`kv_b_proj`, from the halves that llama.cpp makes of it.

    The keys' half is transposed, so its blocks run across the rows, and the whole must be floats.
    """

    keys: StoredTensor  # [heads, latent size, key size]
    values: StoredTensor  # [heads, value size, latent size]
    dtype = "F32"

    @property
    def shape(self) -> Shape:
        keys, values = self.keys.shape, self.values.shape
        if len(keys) != 3 or len(values) != 3 or keys[:2] != values[::2]:
            raise ArgumentError(
                f"{self.keys.name} has shape {list(keys)}, which does not fit the "
                f"{list(values)} of {self.values.name}"
            )
        return keys[0] * (keys[2] + values[1]), keys[1]

    def load(self, index: int | None) -> Tensor:
        whole = torch.cat([_floats(self.keys).mT, _floats(self.values)], 1).flatten(0, 1)
        return whole if index is None else whole[index]

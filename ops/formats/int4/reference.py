import torch
from torch import Tensor

from ...common import wna16

BITS = 4


def quantize(weights: Tensor, group_size: int, dtype: torch.dtype) -> wna16.Weights:
    return wna16.quantize(weights, BITS, group_size, dtype)


def dequantize(
    weights: wna16.Weights, expert: int, dtype: torch.dtype, order: Tensor | None
) -> Tensor:
    return weights.dequantize(expert, BITS, dtype, order)

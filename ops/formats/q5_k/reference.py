import torch
from torch import Tensor

from ...common.codes import round_with_minimums

BITS = 5
GROUP_SIZE = 128


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    return round_with_minimums(groups, BITS)


def dequantize(
    codes: Tensor, scales: Tensor, minimums: Tensor, subscales: Tensor, subminimums: Tensor
) -> Tensor:
    steps = subscales * scales.float()
    weights: Tensor = (codes % 2**BITS) * steps + subminimums * minimums.float()
    return weights

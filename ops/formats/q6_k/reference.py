import torch
from torch import Tensor

from ...common.codes import divide, largest, signed, split_scales

BITS = 6
GROUP_SIZE = 128
ZERO = 32


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    subgroups = groups.unflatten(-1, (-1, 16))
    scales, subscales, steps = split_scales(largest(subgroups) / -ZERO, top=127)
    codes = (divide(subgroups, steps).round() + ZERO).clamp(0, 63)
    return {"codes": codes.to(torch.uint8), "scales": scales, "subscales": subscales}


def dequantize(codes: Tensor, scales: Tensor, subscales: Tensor) -> Tensor:
    weights: Tensor = ((codes % 2**BITS).float() - ZERO) * (signed(subscales) * scales.float())
    return weights

import torch
from torch import Tensor

from ...common.codes import divide, largest

BITS = 4
GROUP_SIZE = 32
ZERO = 8


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    # Code 0 reaches further than code 15, so the sign of the scale gives it the largest weight.
    scales = (largest(groups) / -ZERO).half()
    codes = (divide(groups, scales).round() + ZERO).clamp(0, 15)
    return {"codes": codes.to(torch.uint8), "scales": scales}


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    return (codes.float() - ZERO) * scales.float()

import torch
from torch import Tensor

from ...common.wna16 import round_groups

BITS = 8
GROUP_SIZE = 128
MIDDLE_CODE = 128


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    return round_groups(groups, BITS, dtype)


def dequantize(codes: Tensor, scales: Tensor, zeros: Tensor | int = MIDDLE_CODE) -> Tensor:
    return (codes.float() - zeros) * scales.float()

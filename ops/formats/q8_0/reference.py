import torch
from torch import Tensor

from ...common.codes import divide, signed, to_signed

BITS = 8
GROUP_SIZE = 32


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    scales = (groups.abs().amax(-1, keepdim=True) / 127).half()
    return {"codes": to_signed(divide(groups, scales)), "scales": scales}


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    return signed(codes) * scales.float()

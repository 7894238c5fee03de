import torch
from torch import Tensor

from ...common.codes import E4M3, E4M3_MAX, divide, holds_e4m3_nan, look_up, to_e4m3

BITS = 8
GROUP_SIZE = 128
HOLDS_NAN = {"qweight": holds_e4m3_nan}


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    scales = groups.abs().amax(-1, keepdim=True) / E4M3_MAX
    return {"codes": to_e4m3(divide(groups, scales)), "scales": scales}


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    return look_up(E4M3, codes) * scales

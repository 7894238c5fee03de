import torch
from torch import Tensor

from ...common.codes import divide

BITS = 4
GROUP_SIZE = 16
TOP_CODE = 15


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    minimums = groups.amin(-1, keepdim=True).to(dtype)
    scales = ((groups.amax(-1, keepdim=True) - minimums) / TOP_CODE).to(dtype)
    codes = divide(groups - minimums, scales).round().clamp(0, TOP_CODE)
    return {"codes": codes.to(torch.uint8), "scales": scales, "minimums": minimums}


def dequantize(codes: Tensor, scales: Tensor, minimums: Tensor) -> Tensor:
    return codes * scales.float() + minimums.float()

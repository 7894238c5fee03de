import torch
from torch import Tensor

from ...common.codes import divide, signed, to_signed

BITS = 8
GROUP_SIZE = 128


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    lows, highs = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
    scales = (highs - lows) / 255
    minimums = lows + 128 * scales  # what code 0 stands for
    codes = to_signed(divide(groups - minimums, scales))
    return {"codes": codes, "scales": scales, "minimums": minimums}


def dequantize(codes: Tensor, scales: Tensor, minimums: Tensor) -> Tensor:
    return signed(codes) * scales + minimums

import torch
from torch import Tensor

from ...common.codes import divide, largest, look_up, nearest_codes, signed, split_scales

BITS = 4
GROUP_SIZE = 128
LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    subgroups = groups.unflatten(-1, (-1, 32))
    scales, subscales, steps = split_scales(largest(subgroups) / LEVELS[0], top=31)
    codes = nearest_codes(LEVELS, divide(subgroups, steps))
    return {"codes": codes, "scales": scales, "subscales": subscales}


def dequantize(codes: Tensor, scales: Tensor, subscales: Tensor) -> Tensor:
    return look_up(LEVELS, codes) * (signed(subscales) * scales.float())

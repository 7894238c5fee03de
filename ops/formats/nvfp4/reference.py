import torch
from torch import Tensor

from ...common.codes import (
    E2M1,
    E2M1_MAX,
    E4M3,
    E4M3_MAX,
    divide,
    holds_e4m3_nan,
    look_up,
    nearest_codes,
    to_e4m3,
)

BITS = 4
GROUP_SIZE = 128
HOLDS_NAN = {"subscales": holds_e4m3_nan}


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    subgroups = groups.unflatten(-1, (-1, 16))
    steps = subgroups.abs().amax(-1, keepdim=True) / E2M1_MAX
    # A row has one scale, as in checkpoints, which lets NVIDIA's kernels take a quicker path.
    scales = (steps.amax((1, 2), keepdim=True) / E4M3_MAX).expand(-1, groups.shape[1], -1, -1)
    subscales = to_e4m3(divide(steps, scales))
    codes = nearest_codes(E2M1, divide(subgroups, look_up(E4M3, subscales) * scales))
    return {"codes": codes, "scales": scales, "subscales": subscales}


def dequantize(codes: Tensor, scales: Tensor, subscales: Tensor) -> Tensor:
    return look_up(E2M1, codes) * (look_up(E4M3, subscales) * scales)

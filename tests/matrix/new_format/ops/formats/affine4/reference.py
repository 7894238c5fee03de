import torch
from torch import Tensor

from ...common import wna16

BITS = 4
TOP_CODE = 15


def quantize(weights: Tensor, group_size: int, dtype: torch.dtype) -> wna16.Weights:
    groups = weights.float().unflatten(-1, (-1, group_size))
    minimums = groups.amin(-1, keepdim=True).to(dtype)
    steps = (groups.amax(-1, keepdim=True) - minimums) / TOP_CODE
    scales = steps.clamp(min=torch.finfo(dtype).tiny).to(dtype)
    codes = ((groups - minimums) / scales).round().clamp(0, TOP_CODE)
    return wna16.Weights(wna16.pack(codes.flatten(-2), BITS), scales[..., 0], minimums[..., 0])


def dequantize(
    weights: wna16.Weights, expert: int, dtype: torch.dtype, order: Tensor | None
) -> Tensor:
    qweight, scales, minimums = weights.of(expert)
    assert minimums is not None
    codes = wna16.unpack(qweight, BITS).to(dtype)
    channels = codes.shape[1]
    group = torch.arange(channels, device=codes.device) // (channels // scales.shape[1])
    if order is not None:
        group = group[order[expert].argsort()]
    return codes * scales.to(dtype)[:, group] + minimums.to(dtype)[:, group]

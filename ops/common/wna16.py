"""The moe_wna16 layout: making it from real weights, and reading it back."""

from typing import NamedTuple

import torch
from torch import Tensor


def pack(values: Tensor, bit: int) -> Tensor:
    """Along the last axis."""
    values = values.to(torch.uint8)
    if bit == 8:
        return values
    values = torch.nn.functional.pad(values, (0, values.shape[-1] % 2))
    return values[..., ::2] | values[..., 1::2] << 4


def unpack(packed: Tensor, bit: int) -> Tensor:
    return packed if bit == 8 else torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


class Weights(NamedTuple):
    """One projection of every expert."""

    qweight: Tensor  # [E, N, K * bit / 8]
    scales: Tensor  # [E, N, G]
    qzeros: Tensor | None  # [E, N * bit / 8, G]

    def of(self, expert: int) -> tuple[Tensor, Tensor, Tensor | None]:
        qzeros = None if self.qzeros is None else self.qzeros[expert]
        return self.qweight[expert], self.scales[expert], qzeros

    def dequantize(
        self, expert: int, bit: int, dtype: torch.dtype, order: Tensor | None = None
    ) -> Tensor:
        q = unpack(self.qweight[expert], bit).to(dtype)
        scales = self.scales[expert].to(dtype)
        group = torch.arange(q.shape[1], device=q.device) // (q.shape[1] // scales.shape[1])
        if order is not None:
            group = group[order[expert].argsort()]
        if self.qzeros is None:
            return (q - (1 << bit - 1)) * scales[:, group]
        zeros = unpack(self.qzeros[expert].T, bit).T[: len(q)]
        return (q - zeros[:, group]) * scales[:, group]


def round_groups(
    groups: Tensor, bit: int, dtype: torch.dtype, symmetric: bool = False
) -> dict[str, Tensor]:
    """Rounds along the last axis, to the nearest of levels that span each group's range, and 0."""
    top, middle = (1 << bit) - 1, 1 << bit - 1
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    step = (high / (top - middle)).maximum(-low / middle) if symmetric else (high - low) / top
    # Levels are chosen under the scale as it is stored, and that must not underflow to 0.
    limits = torch.finfo(dtype)
    scales = step.clamp(min=limits.tiny * limits.eps).to(dtype)
    scale = scales.float()
    zero = torch.full_like(low, middle) if symmetric else (-low / scale).round().clamp(0, top)
    codes = (groups / scale[..., None]).round_().add_(zero[..., None]).clamp_(0, top)
    return {"codes": codes.to(torch.uint8), "scales": scales, "zeros": zero.to(torch.uint8)}


def quantize(
    weights: Tensor, bit: int, group_size: int, dtype: torch.dtype, symmetric: bool = False
) -> Weights:
    """Rounds `[E, N, K]` weights."""
    experts, rows, columns = weights.shape
    groups = columns // group_size
    qweight = weights.new_empty(experts, rows, columns * bit // 8, dtype=torch.uint8)
    scales = weights.new_empty(experts, rows, groups, dtype=dtype)
    qzeros = weights.new_empty(experts, -(-rows * bit // 8), groups, dtype=torch.uint8)
    # One expert at a time keeps the float32 copy small.
    for expert, matrix in enumerate(weights.detach()):
        found = round_groups(
            matrix.float().unflatten(1, (groups, group_size)), bit, dtype, symmetric
        )
        qweight[expert], scales[expert] = pack(found["codes"].flatten(1), bit), found["scales"]
        qzeros[expert] = pack(found["zeros"].T, bit).T
    return Weights(qweight, scales, None if symmetric else qzeros)

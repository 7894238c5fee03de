import torch
from torch import Tensor

from ..common.wna16 import Weights


def weights_in(packed: Tensor, rows: int, bit: int) -> Weights:
    """View what this slot packed: the three tensors as they came, one after another."""
    experts, _, groups, record = packed.shape
    row_bytes = groups * (record - 96) // 32
    shapes = (rows, row_bytes), (rows, 2 * groups), (-(-rows * bit // 8), groups)
    sizes = [a * b for a, b in shapes]
    parts = packed.flatten(1).view(torch.uint8)[:, : sum(sizes)].split(sizes, 1)
    qweight, scales, qzeros = (p.view(experts, *s) for p, s in zip(parts, shapes, strict=True))
    return Weights(qweight, scales.view(packed.dtype), qzeros)


def pack_experts(
    qweight: Tensor,
    scales: Tensor,
    qzeros: Tensor | None,
    order: Tensor | None,
    bit: int,
    gated: bool,
    packed: Tensor,
) -> None:
    stored = weights_in(packed.zero_(), qweight.shape[1], bit)
    stored.qweight.copy_(qweight)
    stored.scales.copy_(scales)
    assert stored.qzeros is not None
    stored.qzeros[:] = (0x88 if bit == 4 else 0x80) if qzeros is None else qzeros

"""How the references keep packed weights: each expert's three tensors, one after another."""

from math import prod

import torch
from torch import Tensor

from .formats import Layout, format_named
from .wna16 import Weights

PANEL_WIDTH = 64
HALF_BYTES = 2


def view_packed(packed: Tensor, rows: int, layout: Layout) -> Weights:
    experts, _, groups, record_bytes = packed.shape
    bits = format_named(layout.format).BITS
    group_bytes = layout.group_size * bits // 8
    # After its codes and its scale, a row's share of a record has a minimum or a zero point.
    has_minimum = record_bytes // PANEL_WIDTH - group_bytes - HALF_BYTES == HALF_BYTES
    halves = rows, groups * HALF_BYTES
    zeros = (rows * bits + 7) // 8, groups
    shapes = (rows, groups * group_bytes), halves, halves if has_minimum else zeros
    sizes = [prod(shape) for shape in shapes]
    parts = packed.flatten(1)[:, : sum(sizes)].split(sizes, 1)
    qweight, scales, offsets = (p.view(experts, *s) for p, s in zip(parts, shapes, strict=True))
    if has_minimum:
        offsets = offsets.view(layout.dtype)
    return Weights(qweight, scales.view(layout.dtype), offsets)


def dequantize_packed(
    packed: Tensor, rows: int, layout: Layout, expert: int, dtype: torch.dtype, order: Tensor | None
) -> Tensor:
    weights = view_packed(packed, rows, layout)
    return format_named(layout.format).dequantize(weights, expert, dtype, order)


def with_layout(
    packed: Tensor, columns: int, bit: int, gated: bool, order: Tensor | None
) -> tuple[Tensor, Layout]:
    """The bytes and the layout of what `pack_experts` wrote."""
    layout = Layout(f"int{bit}", columns // packed.shape[2], packed.dtype, gated, order is not None)
    return packed.view(torch.uint8), layout

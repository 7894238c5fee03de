"""How the references keep packed weights: row by row, with a row's fields one after another."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from .formats import Layout, Tensors, dequantize_fields, format_named

PANEL_WIDTH = 64


class Part(NamedTuple):
    """What one row has of a field in each group."""

    entries: int
    bits: int  # of an entry
    dtype: torch.dtype


@cache
def _parts(format: str, group_size: int, dtype: torch.dtype) -> dict[str, Part]:
    reference = format_named(format)
    sample = reference.quantize(torch.ones(1, 1, group_size, device="cpu").float(), dtype)
    parts = {name: Part(t.numel(), 8 * t.itemsize, t.dtype) for name, t in sample.items()}
    if reference.BITS < 8:
        parts["codes"] = Part(group_size, 4, torch.uint8)
    if 4 < reference.BITS < 8:
        parts["high_bits"] = Part(group_size, reference.BITS - 4, torch.uint8)
    return parts


def _stored(packed: Tensor, rows: int, layout: Layout) -> dict[str, tuple[Tensor, Part]]:
    """Each field's bytes, as a view `[E, N, bytes]`."""
    experts, _, groups, _ = packed.shape
    parts = _parts(layout.format, layout.group_size, layout.dtype)
    sizes = [groups * part.entries * part.bits // 8 for part in parts.values()]
    whole = packed.flatten(1)[:, : rows * sum(sizes)].view(experts, rows, sum(sizes))
    views = zip(whole.split(sizes, 2), parts.values(), strict=True)
    return dict(zip(parts, views, strict=True))


def _reinterpret(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    width = tensor.shape[-1] * tensor.itemsize // dtype.itemsize
    flat = tensor.new_empty(tensor.numel()).copy_(tensor.flatten())
    return flat.view(dtype).view(*tensor.shape[:-1], width)


def store_fields(packed: Tensor, layout: Layout, fields: Tensors) -> None:
    codes, scales = fields["codes"], fields["scales"]
    middle_code = 1 << format_named(layout.format).BITS - 1
    implied = {"zeros": torch.full_like(scales, middle_code, dtype=torch.uint8)}
    fields = implied | {"high_bits": codes >> 4} | fields
    for name, (stored, part) in _stored(packed.zero_(), codes.shape[1], layout).items():
        if part.bits >= 8:
            stored.copy_(_reinterpret(fields[name], torch.uint8))
            continue
        per_byte, mask = 8 // part.bits, (1 << part.bits) - 1
        for place in range(per_byte):
            stored |= (fields[name][..., place::per_byte] & mask) << place * part.bits


def load_fields(packed: Tensor, rows: int, layout: Layout) -> Tensors:
    fields = {}
    for name, (stored, part) in _stored(packed, rows, layout).items():
        if part.bits >= 8:
            fields[name] = _reinterpret(stored, part.dtype)
            continue
        mask = (1 << part.bits) - 1
        places = [(stored >> shift) & mask for shift in range(0, 8, part.bits)]
        fields[name] = torch.stack(places, -1).flatten(-2)
    if "high_bits" in fields:
        fields["codes"] |= fields.pop("high_bits") << 4
    return fields


def dequantize_packed(
    packed: Tensor, rows: int, layout: Layout, expert: int, order: Tensor | None
) -> Tensor:
    """One expert's float32 weights."""
    fields = load_fields(packed[expert : expert + 1], rows, layout)
    matrix = {name: field[0] for name, field in fields.items()}
    return dequantize_fields(layout.format, matrix, None if order is None else order[expert])


def with_layout(
    packed: Tensor, columns: int, bit: int, gated: bool, order: Tensor | None
) -> tuple[Tensor, Layout]:
    """The bytes and the layout of what `pack_experts` wrote."""
    layout = Layout(f"int{bit}", columns // packed.shape[2], packed.dtype, gated, order is not None)
    return packed.view(torch.uint8), layout

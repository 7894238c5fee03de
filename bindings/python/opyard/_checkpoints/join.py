"""Joins a checkpoint's matrices into the tensors of one projection, without changing a weight."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from .._nn.quantize import cast_scales
from .._references.common.wna16 import Weights, pack, unpack
from .._runtime.errors import ArgumentError, UnsupportedError
from .methods.base import (
    Encoding,
    IntegerMethod,
    Matrix,
    Plain,
    Quantized,
    Scheme,
    is_whole_stack,
    require_column_multiple,
)
from .methods.rounding import Rounding
from .tensors import check_values

# For each expert, the matrices whose rows follow one another. A linear layer is one expert.
Projection = Sequence[Sequence[Matrix]]
COLUMN_MULTIPLE = 32


def widest_bit(method: IntegerMethod, projection: Projection) -> int:
    return max(method.scheme(matrix.name).bit for parts in projection for matrix in parts)


def channel_order(method: IntegerMethod, matrix: Matrix) -> Tensor | None:
    """The input channels, group by group, or None if that is their own order."""
    scheme = method.scheme(matrix.name)
    index = method.group_index(matrix, scheme)
    if index is None:
        return None
    size = min(scheme.channels_per_group(matrix.columns), matrix.columns)
    plain_index = torch.arange(matrix.columns, device=matrix.device) // size
    if (index == plain_index).all():
        return None
    sorted_index, order = index.sort(stable=True)
    if not (sorted_index == plain_index).all():
        raise ArgumentError(f"{matrix.name}: its g_idx does not make groups of {size} channels")
    return order


def same_order(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        return first is second
    return torch.equal(first, second)


def _orders(method: IntegerMethod, projection: Projection) -> Tensor | None:
    orders = []
    for first, *others in projection:
        orders.append(channel_order(method, first))
        for other in others:
            if not same_order(orders[-1], channel_order(method, other)):
                raise UnsupportedError(f"{other.name} and {first.name} differ in their g_idx")
    if all(order is None for order in orders):
        return None
    plain = torch.arange(first.columns, device=first.device)
    return torch.stack([plain if order is None else order for order in orders]).int()


def _read_as(
    method: IntegerMethod, matrix: Matrix, bit: int, size: int, dtype: torch.dtype
) -> Quantized:
    """The same weights in codes of `bit` bits, and groups of `size` channels."""
    scheme = method.scheme(matrix.name)
    codes, scales, zeros = method.read(matrix, scheme)
    check_values(f"the tensor of scales of {matrix.name}", scales)
    scales = cast_scales(f"the scales of {matrix.name}", scales, dtype)
    if scheme.bit != bit:
        codes = unpack(codes, scheme.bit)
    if zeros is None and (scheme.bit != bit or not scheme.symmetric):
        zeros = torch.full_like(scales, scheme.middle, dtype=torch.uint8)
    stored_size = scheme.channels_per_group(matrix.columns)
    if stored_size == size:
        return Quantized(codes, scales, zeros)
    starts = torch.arange(0, matrix.columns, size, device=matrix.device)
    groups = starts // min(stored_size, matrix.columns)
    return Quantized(codes, scales[:, groups], None if zeros is None else zeros[:, groups])


def join_integers(
    method: IntegerMethod, projection: Projection, bit: int, dtype: torch.dtype
) -> tuple[Weights, Tensor | None]:
    """The weights, and their order of channels if they need one.

    A kernel takes one scheme for them all, with groups that divide a row. So 4 bits may widen to
    `bit`, and groups may split, each part repeating the scale and the zero point.
    """
    first = projection[0][0]
    columns, device = first.columns, first.device
    require_column_multiple(first, COLUMN_MULTIPLE)
    matrices = [matrix for parts in projection for matrix in parts]
    if isinstance(method, Rounding) and (whole := method.read_whole_stack(matrices, bit)):
        return whole, None
    schemes = {method.scheme(matrix.name) for matrix in matrices}
    size = math.gcd(columns, *(scheme.channels_per_group(columns) for scheme in schemes))
    shape = len(projection), sum(matrix.rows for matrix in projection[0])
    codes = torch.empty(*shape, columns * bit // 8, dtype=torch.uint8, device=device)
    scales = torch.empty(*shape, columns // size, dtype=dtype, device=device)
    zeros = torch.full_like(scales, Scheme(bit, size, True).middle, dtype=torch.uint8)
    has_zeros = False
    for expert, parts in enumerate(projection):
        start = 0
        for matrix in parts:
            part = _read_as(method, matrix, bit, size, dtype)
            rows = slice(start, start + matrix.rows)
            codes[expert, rows], scales[expert, rows] = part.codes, part.scales
            if part.zeros is not None:
                zeros[expert, rows], has_zeros = part.zeros, True
            start = rows.stop
    packed_zeros = pack(zeros.mT, bit).mT.contiguous() if has_zeros else None
    return Weights(codes, scales, packed_zeros), _orders(method, projection)


def _repeated(tensor: Tensor, width: int) -> Tensor:
    """Splits each group along the last axis, so that there are `width` of them."""
    if tensor.shape[-1] == width:
        return tensor
    return tensor.repeat_interleave(width // tensor.shape[-1], -1)


def join_stacks(projection: Projection, encodings: Mapping[str, Encoding]) -> Plain | None:
    """What `join_plain` gives, if one encoding can read each part for all the experts at once."""
    parts = list(zip(*projection, strict=True))
    encoding = encodings[parts[0][0].name]
    if not all(is_whole_stack(part) and encodings[part[0].name] == encoding for part in parts):
        return None
    return encoding.read_stacks(projection[0], len(projection))


def join_plain(
    projection: Projection, read: Callable[[Matrix], tuple[str, Plain]]
) -> tuple[str, Plain]:
    """The format that `read` gives for every matrix, and its plain tensors as `[E, N, ...]`.

    Where the matrices' groups differ in size, the larger ones are split.
    """
    if len(projection) == 1 and len(projection[0]) == 1:
        format, plain = read(projection[0][0])
        return format, {key: tensor.contiguous()[None] for key, tensor in plain.items()}
    shape = len(projection), sum(matrix.rows for matrix in projection[0])
    joined: Plain = {}
    for expert, parts in enumerate(projection):
        start = 0
        for matrix in parts:
            format, plain = read(matrix)
            for key, tensor in plain.items():
                if key not in joined:
                    joined[key] = tensor.new_empty(*shape, tensor.shape[-1])
                width = math.lcm(joined[key].shape[-1], tensor.shape[-1])
                joined[key] = _repeated(joined[key], width)
                joined[key][expert, start : start + matrix.rows] = _repeated(tensor, width)
            start += matrix.rows
    return format, joined

"""Joins a checkpoint's matrices into the tensors of one projection, without changing a weight."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._references.common.wna16 import Weights, unpack
from .._runtime.errors import ArgumentError, UnsupportedError
from .formats import Format, Matrix, Scheme

Projection = Sequence[Sequence[Matrix]]  # each expert's matrices, whose rows follow one another


def bits_of(format: Format, *projections: Projection) -> int:
    return max(format.scheme(m.name).bit for p in projections for parts in p for m in parts)


def _conform(weights: Weights, given: Scheme, wanted: Scheme, columns: int) -> Weights:
    qweight, scales, qzeros = weights
    rows = scales.shape[1]
    if qzeros is None and not wanted.symmetric:
        shape = 1, -(-rows * given.bit // 8), scales.shape[2]
        qzeros = qweight.new_full(shape, 0x88 if given.bit == 4 else 0x80)
    if qzeros is not None and given.bit != wanted.bit:
        qweight, qzeros = unpack(qweight, 4), unpack(qzeros.mT, 4).mT[:, :rows]
    if given.size(columns) == wanted.group_size:
        return Weights(qweight, scales, qzeros)
    group = torch.arange(0, columns, wanted.group_size, device=scales.device) // given.size(columns)
    return Weights(qweight, scales[..., group], None if qzeros is None else qzeros[..., group])


def _order(matrix: Matrix, groups: Tensor | None, size: int) -> Tensor:
    plain = torch.arange(matrix.columns, device=matrix.device)
    if groups is None:
        return plain
    found, order = groups.sort(stable=True)
    if not (found == plain // size).all():
        raise ArgumentError(f"{matrix.name}: its g_idx does not make groups of {size} channels")
    return order


def stack(
    format: Format, projection: Projection, bit: int, dtype: torch.dtype
) -> tuple[Weights, Tensor | None]:
    """The weights, and their order of channels if they need one.

    A kernel takes one scheme for them all, with groups that divide a row. So 4 bits may widen to
    `bit`, and groups may split, each part repeating the scale and the zero point.
    """
    first, rows = projection[0][0], sum(matrix.rows for matrix in projection[0])
    columns, device = first.columns, first.device
    if columns % 32:
        raise UnsupportedError(f"{first.name} has {columns} inputs, which is no multiple of 32")
    schemes = {matrix.name: format.scheme(matrix.name) for parts in projection for matrix in parts}
    size = math.gcd(columns, *(scheme.size(columns) for scheme in schemes.values()))
    wanted = Scheme(bit, size, all(s.symmetric and s.bit == bit for s in schemes.values()))

    def empty(*shape: int, dtype: torch.dtype = torch.uint8) -> Tensor:
        return torch.empty(len(projection), *shape, dtype=dtype, device=device)

    whole = Weights(
        empty(rows, columns * bit // 8),
        empty(rows, columns // size, dtype=dtype),
        None if wanted.symmetric else empty(-(-rows * bit // 8), columns // size),
    )
    orders = empty(columns, dtype=torch.int32)
    for expert, parts in enumerate(projection):
        for number, matrix in enumerate(parts):
            scheme = schemes[matrix.name]
            weights, groups = format.read(matrix, scheme)
            weights = _conform(weights, scheme, wanted, columns)
            for target, source in zip(whole.of(expert), weights.of(0), strict=True):
                if target is not None and source is not None:
                    target.chunk(len(parts))[number].copy_(source)
            if not weights.scales.to(dtype).isfinite().all():
                raise ArgumentError(f"{matrix.name} has scales that are not finite in {dtype}")
            order = _order(matrix, groups, scheme.size(columns))
            if number and not (orders[expert] == order).all():
                raise UnsupportedError(f"{matrix.name} and {parts[0].name} differ in their g_idx")
            orders[expert] = order
    is_plain = (orders == torch.arange(columns, device=device)).all()
    return whole, None if is_plain else orders

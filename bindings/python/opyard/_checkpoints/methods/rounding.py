"""Unquantised matrices, rounded to the nearest level as they are read."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ... import functional
from ..._nn.quantize import check_scales, check_scheme, checked_group_size
from ..._references.common.wna16 import Weights, quantize, unpack
from ..._runtime.catalog import operators
from ..tensors import FLOATS, TensorFiles, check_values
from .base import (
    IntegerMethod,
    Matrix,
    Quantized,
    Scheme,
    is_whole_stack,
    last_two_axes,
    tensor_name,
)

GROUP_SIZES = 128, 64, 32


def fitting_group_size(columns: int) -> int:
    """The largest of the usual group sizes that divides a row, or else the smallest."""
    return next((size for size in GROUP_SIZES if columns % size == 0), GROUP_SIZES[-1])


def unquantized_shape(files: TensorFiles, name: str) -> tuple[int, int]:
    return last_two_axes(files, tensor_name(files, name, "weight"))


def _has_a_kernel(device: torch.device) -> bool:
    """The operator's kernel gives the bits of its reference, many times as fast on the CPU."""
    # A build that was pruned by a trace of release 0.1.0 lacks it, and must still round.
    return device.type == "cpu" and "quantize_weights" in operators()


def _quantize(
    weights: Tensor, bit: int, group_size: int, dtype: torch.dtype, symmetric: bool
) -> Weights:
    if not _has_a_kernel(weights.device):
        return quantize(weights, bit, group_size, dtype, symmetric)
    qweight, scales, *qzeros = functional.quantize_weights(
        weights, bit=bit, group_size=group_size, scales_dtype=dtype, return_qzeros=not symmetric
    )
    return Weights(qweight, scales, None if symmetric else qzeros[0])


class Rounding(IntegerMethod):
    def __init__(self, scheme: Scheme, dtype: torch.dtype) -> None:
        check_scheme(scheme.bit, scheme.group_size)
        self._scheme, self._dtype = scheme, dtype

    def scheme(self, name: str) -> Scheme:
        return self._scheme

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        return unquantized_shape(files, name)

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        weight = matrix.read("weight", FLOATS, matrix.rows, matrix.columns)
        codes, scales, packed_zeros = self._round(matrix, weight[None]).of(0)
        if packed_zeros is None:
            return Quantized(codes, scales, None)
        return Quantized(codes, scales, unpack(packed_zeros.T, scheme.bit).T[: matrix.rows])

    def read_whole_stack(self, matrices: Sequence[Matrix], bit: int) -> Weights | None:
        """Rounds the experts in one call, if they are all of one stored tensor, as it is laid out.

        That is twice as fast as one by one. The reference would need float32 copies of them all.
        """
        first = matrices[0]
        if not is_whole_stack(matrices) or bit != self._scheme.bit:
            return None
        if not _has_a_kernel(first.device):
            return None
        shape = len(matrices), first.rows, first.columns
        return self._round(first, first.files.borrow(first.tensor_name("weight"), shape, FLOATS))

    def _round(self, matrix: Matrix, weights: Tensor) -> Weights:
        bit, group_size, symmetric, _ = self._scheme
        size = checked_group_size(matrix.name, matrix.columns, group_size, f"int{bit}")
        rounded = _quantize(weights, bit, size, self._dtype, symmetric)
        # The scales show weights that are not finite, or all zero, without another pass over them.
        for expert, largest in enumerate(rounded.scales.amax((1, 2)).tolist()):
            if not torch.finfo(self._dtype).tiny < largest < math.inf:
                check_values(matrix.tensor_name("weight"), weights[expert])
                check_scales(matrix.name, rounded.scales[expert])
        return rounded

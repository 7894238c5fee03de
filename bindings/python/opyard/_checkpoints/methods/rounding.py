"""Unquantised matrices, rounded to the nearest level as they are read."""

import torch

from ..._nn.quantize import check_scheme, quantize_checked
from ..._references.common.wna16 import unpack
from ..tensors import FLOATS, TensorFiles, cast_checked
from .base import Matrix, Quantized, Scheme, last_two_axes, tensor_name

GROUP_SIZES = 128, 64, 32


def fitting_group_size(columns: int) -> int:
    """The largest of the usual group sizes that divides a row, or else the smallest."""
    return next((size for size in GROUP_SIZES if columns % size == 0), GROUP_SIZES[-1])


def unquantized_shape(files: TensorFiles, name: str) -> tuple[int, int]:
    return last_two_axes(files, tensor_name(files, name, "weight"))


class Rounding:
    marker = "weight"

    def __init__(self, scheme: Scheme, dtype: torch.dtype) -> None:
        check_scheme(scheme.bit, scheme.group_size)
        self._scheme, self._dtype = scheme, dtype

    def scheme(self, name: str) -> Scheme:
        return self._scheme

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        return unquantized_shape(files, name)

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        weight = matrix.read("weight", FLOATS, matrix.rows, matrix.columns)
        weight = cast_checked(matrix.tensor_name("weight"), weight, weight.dtype)
        codes, scales, packed_zeros = quantize_checked(
            matrix.name, weight, 2, scheme.bit, scheme.group_size, self._dtype, scheme.symmetric
        ).of(0)
        if packed_zeros is None:
            return Quantized(codes, scales, None)
        return Quantized(codes, scales, unpack(packed_zeros.T, scheme.bit).T[: matrix.rows])

    def group_index(self, matrix: Matrix, scheme: Scheme) -> None:
        return None

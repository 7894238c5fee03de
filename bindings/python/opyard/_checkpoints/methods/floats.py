"""FP8, MXFP4 and NVFP4 matrices. Methods store them alike, under names of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._runtime.errors import ArgumentError, UnsupportedError
from ..tensors import FLOATS, TensorFiles, check_values
from .base import Encoding, Matrix, Plain, last_two_axes, require_column_multiple, tensor_name

# As safetensors names them. Some tools store an E8M0 exponent as a plain byte.
E4M3, BYTE = "F8_E4M3", "U8"
EXPONENTS = BYTE, "F8_E8M0"
FP8_GROUP, MX_GROUP, NVFP4_GROUP = 32, 32, 16  # the smallest of each
LARGEST_GROUP = 128
CODES_PER_BYTE = 2  # of the 4-bit formats
E4M3_NAN, E8M0_NAN = 0x7F, 0xFF


def weight_dtype(files: TensorFiles, name: str) -> str | None:
    return files.dtypes.get(tensor_name(files, name, "weight"))


def checked_block(key: str, block: Any) -> tuple[int, int]:
    """The rows and columns that share a scale, from the setting `key`."""
    is_pair = isinstance(block, list) and len(block) == 2
    if not is_pair or not all(type(size) is int and 0 < size < 2**31 for size in block):
        raise ArgumentError(f"quantisation setting {key} is {block!r}, not two positive integers")
    if block[1] % FP8_GROUP:
        raise UnsupportedError(
            f"quantisation setting {key} gives blocks of {block[1]} inputs, which is no multiple "
            f"of {FP8_GROUP}"
        )
    return block[0], block[1]


def _read_e4m3(matrix: Matrix, part: str, *shape: int) -> Tensor:
    codes = matrix.read(part, [E4M3], *shape).view(torch.uint8)
    # NaN is the largest code of each sign, so two maxima find it with no temporary tensor.
    if codes.view(torch.int8).max() == E4M3_NAN or codes.max() == E4M3_NAN | 0x80:
        raise ArgumentError(f"{matrix.tensor_name(part)} holds values that are not finite")
    return codes


def _read_exponents(matrix: Matrix, part: str, *shape: int) -> Tensor:
    exponents = matrix.read(part, EXPONENTS, *shape).view(torch.uint8)
    if exponents.max() == E8M0_NAN:
        raise ArgumentError(f"{matrix.tensor_name(part)} holds values that are not finite")
    return exponents


def _stored_shape(matrix: Matrix, part: str) -> Sequence[int]:
    """Without a stack's axis of experts."""
    shape = matrix.files.shape(matrix.tensor_name(part))
    return shape if matrix.stack is None else shape[1:]


def _read_scales(matrix: Matrix, part: str, rows: int, columns: int) -> Tensor:
    """float32 `[rows, columns]`. Tools differ in which axes of size 1 they store."""
    name, shape = matrix.tensor_name(part), _stored_shape(matrix, part)
    if [size for size in shape if size != 1] != [size for size in (rows, columns) if size != 1]:
        shape = rows, columns  # which `read` refuses
    if matrix.files.dtypes[name] in EXPONENTS:
        scales = _read_exponents(matrix, part, *shape).view(torch.float8_e8m0fnu)
    else:
        scales = matrix.read(part, FLOATS, *shape)
        check_values(name, scales)
    return scales.float().reshape(rows, columns)


def _read_row_scales(matrix: Matrix, part: str) -> Tensor:
    """`[N, 1]`, from a scale for each row, or one for the matrix."""
    is_one = math.prod(_stored_shape(matrix, part)) == 1
    return _read_scales(matrix, part, 1 if is_one else matrix.rows, 1).expand(matrix.rows, 1)


def _groups(columns: int, *sizes: int) -> int:
    """How many groups a row has, if they are as large as can be and divide each of `sizes`."""
    return columns // math.gcd(columns, LARGEST_GROUP, *sizes)


@dataclass(frozen=True)
class Fp8(Encoding):
    scales: str  # the name of that part
    # The rows and columns that share a scale. With None, a row does, or the whole matrix.
    block: tuple[int, int] | None = None
    format = "fp8"

    def read(self, matrix: Matrix) -> Plain:
        require_column_multiple(matrix, FP8_GROUP)
        rows, columns = matrix.rows, matrix.columns
        codes = _read_e4m3(matrix, "weight", rows, columns)
        if self.block is None:
            scales = _read_row_scales(matrix, self.scales).repeat(1, _groups(columns))
            return {"qweight": codes, "scales": scales}
        # The last blocks may be partial, so their size cannot be told from the shapes.
        height, width = self.block
        blocks = _read_scales(matrix, self.scales, -(-rows // height), -(-columns // width))
        group_size = columns // _groups(columns, width)
        block_rows = torch.arange(rows, device=matrix.device) // height
        block_columns = torch.arange(0, columns, group_size, device=matrix.device) // width
        return {"qweight": codes, "scales": blocks[block_rows[:, None], block_columns]}


@dataclass(frozen=True)
class _Fp4(Encoding):
    """Two codes to a byte, with the even channel's in the low half."""

    codes: str  # the name of that part

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        rows, row_bytes = last_two_axes(files, tensor_name(files, name, self.codes))
        return rows, row_bytes * CODES_PER_BYTE

    def _read_codes(self, matrix: Matrix, group_size: int) -> Tensor:
        require_column_multiple(matrix, group_size)
        return matrix.read(self.codes, [BYTE], matrix.rows, matrix.columns // CODES_PER_BYTE)


@dataclass(frozen=True)
class Mxfp4(_Fp4):
    format = "mxfp4"

    def read(self, matrix: Matrix) -> Plain:
        codes = self._read_codes(matrix, MX_GROUP)
        scales = _read_exponents(matrix, "weight_scale", matrix.rows, matrix.columns // MX_GROUP)
        return {"qweight": codes, "scales": scales}


@dataclass(frozen=True)
class Mxfp4Blocks(Encoding):
    """MXFP4 as gpt-oss has it: each group's codes lie along an axis of their own."""

    format = "mxfp4"

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        rows, groups = last_two_axes(files, tensor_name(files, name, "scales"))
        return rows, groups * MX_GROUP

    def read(self, matrix: Matrix) -> Plain:
        shape = matrix.rows, matrix.columns // MX_GROUP
        codes = matrix.read("blocks", [BYTE], *shape, MX_GROUP // CODES_PER_BYTE)
        return {"qweight": codes.flatten(1), "scales": _read_exponents(matrix, "scales", *shape)}


@dataclass(frozen=True)
class Nvfp4(_Fp4):
    global_scale: str  # the name of that part
    divides: bool  # whether the weights are divided by it, and not multiplied
    format = "nvfp4"

    def read(self, matrix: Matrix) -> Plain:
        codes = self._read_codes(matrix, NVFP4_GROUP)
        subscales = _read_e4m3(matrix, "weight_scale", matrix.rows, matrix.columns // NVFP4_GROUP)
        scales = _read_row_scales(matrix, self.global_scale)
        if self.divides:
            scales = scales.reciprocal()
            check_values(f"the reciprocal of {matrix.tensor_name(self.global_scale)}", scales)
        scales = scales.repeat(1, _groups(matrix.columns))
        return {"qweight": codes, "subscales": subscales, "scales": scales}


# As compressed-tensors names the parts. AutoRound follows it.
MXFP8 = Fp8("weight_scale", (1, MX_GROUP))
PACKED_MXFP4 = Mxfp4("weight_packed")
PACKED_NVFP4 = Nvfp4("weight_packed", "weight_global_scale", divides=True)

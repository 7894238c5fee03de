"""Turns stored matrices into floats, or into the arguments of `Linear` and `Experts`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._references.common.formats import dequantize
from .._runtime.errors import ArgumentError, UnsupportedError
from .._runtime.rules import integer_format
from .blocks import Block
from .join import (
    Projection,
    channel_order,
    join_integers,
    join_plain,
    join_stacks,
    same_order,
    widest_bit,
)
from .methods import MARKERS
from .methods.base import Encoding, IntegerMethod, Matrix, Method, Plain, Scheme
from .methods.mxfp4 import BLOCKS
from .methods.rounding import Rounding, fitting_group_size, unquantized_shape
from .tensors import FLOATS, TensorFiles, cast_checked, require_shape


class RoundingOptions(NamedTuple):
    """What to make of a matrix that is stored unquantised."""

    bit: int | None
    group_size: int | None
    symmetric: bool


def _different_formats(first: str, second: str) -> UnsupportedError:
    return UnsupportedError(f"{first} and {second} are stored in formats that cannot be joined")


class WeightReader:
    def __init__(
        self, files: TensorFiles, method: Method | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.files, self._method, self._device, self._dtype = files, method, device, dtype
        self._encodings: dict[str, Encoding | IntegerMethod | None] = {}
        self.skipped: set[str] = set()  # the matrices of other ranks' experts
        foreign = tuple(f".{marker}" for marker in MARKERS if not method or marker != method.marker)
        for name in files.shapes:
            if name.endswith(foreign) or (method is None and name.endswith(f"_proj{BLOCKS}")):
                settings = "the settings name another method" if method else "there are no settings"
                raise ArgumentError(
                    f"{name} is quantised, but {settings} for that; see quantization_config in "
                    "config.json"
                )

    def _encoding(self, name: str) -> Encoding | IntegerMethod | None:
        if self._method is not None and name not in self._encodings:
            self._encodings[name] = self._method.encoding(self.files, name)
        return self._encodings.get(name)

    def is_quantized(self, name: str) -> bool:
        return self._encoding(name) is not None

    def shape(self, name: str, floats_are_transposed: bool = False) -> tuple[int, int]:
        if encoding := self._encoding(name):
            return encoding.shape(self.files, name)
        first, second = unquantized_shape(self.files, name)
        return (second, first) if floats_are_transposed else (first, second)

    def matrix(self, name: str, shape: Sequence[int] | None) -> Matrix:
        rows, columns = self.shape(name)
        if shape is not None:
            require_shape(name, (rows, columns), shape)
        return Matrix(self.files, name, rows, columns, self._device)

    def projections(self, name: str, block: Block) -> tuple[Projection, Projection]:
        """The gate-up and the down matrices of every expert of a block."""

        def matrix(part: str, expert: int, rows: int, columns: int) -> Matrix:
            full_name = f"{name}.{part.format(expert)}"
            # Every size is checked against the files before any memory is allocated for it.
            require_shape(full_name, self.shape(full_name, block.is_interleaved), (rows, columns))
            return Matrix(
                self.files,
                full_name,
                rows,
                columns,
                self._device,
                stack=(block.experts, expert) if block.is_stacked else None,
                interleaved=block.is_interleaved and part != down,
                transposed=block.is_interleaved and not self.is_quantized(full_name),
            )

        *gate_up, down = block.layout
        experts, hidden, inner = range(block.experts), block.hidden_size, block.intermediate_size
        rows = 2 * inner // len(gate_up)
        return (
            [[matrix(part, expert, rows, hidden) for part in gate_up] for expert in experts],
            [[matrix(down, expert, hidden, inner)] for expert in experts],
        )

    def floats(self, matrix: Matrix, dtype: torch.dtype) -> Tensor:
        encoding = self._encoding(matrix.name)
        if encoding is None:
            stored = matrix.read("weight", FLOATS, matrix.rows, matrix.columns)
        elif isinstance(encoding, Encoding):
            stored = dequantize(encoding.format, encoding.read(matrix))
        else:
            bit = encoding.scheme(matrix.name).bit
            weights, order = join_integers(encoding, [[matrix]], bit, self._dtype)
            stored = weights.dequantize(0, bit, torch.float32, order)
            self._skip_zero_bias(matrix)
        return cast_checked(matrix.tensor_name("weight"), stored, dtype)

    def stacked_floats(self, projection: Projection) -> Tensor:
        first = projection[0]
        shape = len(projection), sum(matrix.rows for matrix in first), first[0].columns
        whole = torch.empty(shape, dtype=self._dtype, device=self._device)
        for target, parts in zip(whole, projection, strict=True):
            torch.cat([self.floats(matrix, self._dtype) for matrix in parts], out=target)
        return whole

    def can_join(self, parts: Sequence[Matrix]) -> bool:
        encoding = self._encoding(parts[0].name)
        for part in parts:
            if part.columns != parts[0].columns or self._encoding(part.name) != encoding:
                return False
        if not isinstance(encoding, IntegerMethod):
            return True
        schemes = [encoding.scheme(part.name) for part in parts]
        if len({(scheme.bit, scheme.group_size) for scheme in schemes}) > 1:
            return False
        first, *others = (channel_order(encoding, part) for part in parts)
        return all(same_order(first, other) for other in others)

    def linear(self, parts: Sequence[Matrix], rounding: RoundingOptions) -> dict[str, Any]:
        for part in parts:
            if part.columns != parts[0].columns:
                raise ArgumentError(f"{part.name} and {parts[0].name} differ in their inputs")
        bias = None
        if any(part.has("bias") for part in parts):
            bias = torch.cat([self._bias(part) for part in parts])
        method = self._integer_method([parts], rounding)
        if method is None:
            format, stacks = self._join_plain([parts])
            plain = {key: stack[0] for key, stack in stacks.items()}
            return {"weights": plain, "bias": bias, "format": format, "dtype": self._dtype}
        bit = widest_bit(method, [parts])
        weights, orders = join_integers(method, [parts], bit, self._dtype)
        order = None if orders is None else orders[0]
        return {"weights": weights.of(0), "bias": bias, "bit": bit, "order": order}

    def experts(
        self,
        gate_up: Projection,
        down: Projection,
        local_experts: Sequence[int],
        rounding: Sequence[RoundingOptions],
    ) -> dict[str, Any]:
        wanted = set(local_experts)
        if not wanted or not wanted <= set(range(len(down))):
            raise ArgumentError(f"local_experts: expected some of the {len(down)} experts' numbers")
        for expert in set(range(len(down))) - wanted:
            self.skipped.update(matrix.name for matrix in (*gate_up[expert], *down[expert]))
        whole = {"gate_up": gate_up, "down": down}
        local = {key: [whole[key][expert] for expert in local_experts] for key in whole}
        keywords: dict[str, Any] = self.expert_biases(local["gate_up"], local["down"])

        methods = {
            key: method
            for key, how in zip(whole, rounding, strict=True)
            if (method := self._integer_method(whole[key], how))
        }
        bit = max((widest_bit(method, whole[key]) for key, method in methods.items()), default=0)
        formats = dict.fromkeys(whole, integer_format(bit))
        for key in whole:
            if key in methods:
                joined = join_integers(methods[key], local[key], bit, self._dtype)
                keywords[key], keywords[f"{key}_order"] = joined
            else:
                formats[key], keywords[key] = self._join_plain(local[key])
        if len(methods) == len(whole):
            return keywords | {"bit": bit}
        return keywords | {"format": tuple(formats.values()), "dtype": self._dtype}

    def expert_biases(self, gate_up: Projection, down: Projection) -> dict[str, Tensor]:
        """Those of `gate_up_bias` and `down_bias` that hold more than zeros."""
        biases = {}
        for key, projection in ("gate_up_bias", gate_up), ("down_bias", down):
            matrices = [matrix for parts in projection for matrix in parts]
            if any(matrix.has("bias") for matrix in matrices):
                bias = torch.cat([self._bias(matrix) for matrix in matrices])
                if bias.any():
                    biases[key] = bias.view(len(projection), -1)
        return biases

    def _integer_method(
        self, projection: Projection, rounding: RoundingOptions
    ) -> IntegerMethod | None:
        """What gives these matrices as int4 or int8, or None if they have other formats."""
        encodings = {m.name: self._encoding(m.name) for parts in projection for m in parts}
        floats = [name for name, encoding in encodings.items() if encoding is None]
        quantized = [name for name, encoding in encodings.items() if encoding is not None]
        if quantized and floats:
            raise UnsupportedError(f"{quantized[0]} is quantised, but {floats[0]} beside it is not")
        if quantized:
            first = encodings[quantized[0]]
            for name, encoding in encodings.items():
                if isinstance(encoding, Encoding) != isinstance(first, Encoding):
                    raise _different_formats(quantized[0], name)
            return first if isinstance(first, IntegerMethod) else None
        if rounding.bit is None:
            raise UnsupportedError(f"{floats[0]} was expected to be stored quantised, but is not")
        group_size = rounding.group_size
        if group_size is None:
            group_size = fitting_group_size(projection[0][0].columns)
        return Rounding(Scheme(rounding.bit, group_size, rounding.symmetric), self._dtype)

    def _join_plain(self, projection: Projection) -> tuple[str, Plain]:
        encodings = {
            matrix.name: encoding
            for parts in projection
            for matrix in parts
            if isinstance(encoding := self._encoding(matrix.name), Encoding)
        }
        names = list({encoding.format: name for name, encoding in encodings.items()}.values())
        if len(names) == 1 and (stacks := join_stacks(projection, encodings)):
            return encodings[names[0]].format, stacks

        def read(matrix: Matrix) -> tuple[str, Plain]:
            if len(names) == 1:
                return encodings[matrix.name].format, encodings[matrix.name].read(matrix)
            if self._method is not None and (widened := self._method.widen(matrix)):
                return widened
            raise _different_formats(*names[:2])

        return join_plain(projection, read)

    def _bias(self, matrix: Matrix) -> Tensor:
        if not matrix.has("bias"):
            return torch.zeros(matrix.rows, dtype=self._dtype, device=self._device)
        stored = matrix.read("bias", FLOATS, matrix.rows)
        return cast_checked(matrix.tensor_name("bias"), stored, self._dtype)

    def _skip_zero_bias(self, matrix: Matrix) -> None:
        """AutoGPTQ saves a bias of zeros for layers that have none. Any other stays unread."""
        name = matrix.tensor_name("bias")
        if name in self.files.unread and self._bias(matrix).any():
            self.files.unread.add(name)  # `_bias` has just marked it as read

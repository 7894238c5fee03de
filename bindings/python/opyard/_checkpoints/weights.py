"""Turns stored matrices into floats, or into the arguments of `Linear` and `Experts`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._runtime.errors import ArgumentError, UnsupportedError
from .blocks import Block
from .join import Projection, join, widest_bit
from .methods import MARKERS
from .methods.base import Matrix, Method, Scheme
from .methods.rounding import Rounding, fitting_group_size, unquantized_shape
from .tensors import FLOATS, TensorFiles, cast_checked, require_shape


class Rounded(NamedTuple):
    """What to make of a matrix that is stored unquantised."""

    bit: int | None
    group_size: int | None
    symmetric: bool


class WeightReader:
    def __init__(
        self, files: TensorFiles, method: Method | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.files, self._method, self._device, self._dtype = files, method, device, dtype
        self.skipped: set[str] = set()  # the matrices of other ranks' experts
        foreign = tuple(f".{marker}" for marker in MARKERS if not method or marker != method.marker)
        for name in files.shapes:
            if name.endswith(foreign):
                settings = "the settings name another method" if method else "there are no settings"
                raise ArgumentError(
                    f"{name} is quantised, but {settings} for that; see quantization_config in "
                    "config.json"
                )

    def is_quantized(self, name: str) -> bool:
        return self._method is not None and f"{name}.{self._method.marker}" in self.files.shapes

    def shape(self, name: str) -> tuple[int, int]:
        if self._method is not None and self.is_quantized(name):
            return self._method.shape(self.files, name)
        return unquantized_shape(self.files, name)

    def matrix(self, name: str, shape: Sequence[int] | None) -> Matrix:
        rows, columns = self.shape(name)
        if shape is not None:
            require_shape(name, (rows, columns), shape)
        return Matrix(self.files, name, rows, columns, self._device)

    def projections(self, name: str, block: Block) -> tuple[Projection, Projection]:
        """The gate-up and the down matrices of every expert of a block."""

        def matrix(part: str, expert: int, rows: int, columns: int) -> Matrix:
            stack = (block.experts, expert) if block.is_stacked else None
            full_name = f"{name}.{part.format(expert)}"
            # The files bear out every size before any memory is set aside for them.
            require_shape(full_name, self.shape(full_name), (rows, columns))
            return Matrix(self.files, full_name, rows, columns, self._device, stack)

        experts, hidden, inner, (*gate_up, down) = block
        rows = 2 * inner // len(gate_up)
        return (
            [[matrix(part, expert, rows, hidden) for part in gate_up] for expert in range(experts)],
            [[matrix(down, expert, hidden, inner)] for expert in range(experts)],
        )

    def floats(self, matrix: Matrix, dtype: torch.dtype) -> Tensor:
        if self._method is not None and self.is_quantized(matrix.name):
            bit = self._method.scheme(matrix.name).bit
            weights, order = join(self._method, [[matrix]], bit, self._dtype)
            stored = weights.dequantize(0, bit, torch.float32, order)
            self._skip_zero_bias(matrix)
        else:
            stored = matrix.read("weight", FLOATS, matrix.rows, matrix.columns)
        return cast_checked(matrix.tensor_name("weight"), stored, dtype)

    def stacked_floats(self, projection: Projection) -> Tensor:
        first = projection[0]
        shape = len(projection), sum(matrix.rows for matrix in first), first[0].columns
        whole = torch.empty(shape, dtype=self._dtype, device=self._device)
        for target, parts in zip(whole, projection, strict=True):
            torch.cat([self.floats(matrix, self._dtype) for matrix in parts], out=target)
        return whole

    def linear(self, parts: Sequence[Matrix], rounded: Rounded) -> dict[str, Any]:
        for part in parts:
            if part.columns != parts[0].columns:
                raise ArgumentError(f"{part.name} and {parts[0].name} differ in their inputs")
        method = self._method_for([parts], rounded)
        bit = widest_bit(method, [parts])
        weights, orders = join(method, [parts], bit, self._dtype)
        bias = None
        if any(part.has("bias") for part in parts):
            bias = torch.cat([self._bias(part) for part in parts])
        order = None if orders is None else orders[0]
        return {"weights": weights.of(0), "bias": bias, "bit": bit, "order": order}

    def experts(
        self,
        gate_up: Projection,
        down: Projection,
        local_experts: Sequence[int],
        rounded: Sequence[Rounded],
    ) -> dict[str, Any]:
        wanted = set(local_experts)
        if not wanted or not wanted <= set(range(len(down))):
            raise ArgumentError(f"local_experts: expected some of the {len(down)} experts' numbers")
        for expert, (first_parts, last_parts) in enumerate(zip(gate_up, down, strict=True)):
            for matrix in (*first_parts, *last_parts):
                if expert not in wanted:
                    self.skipped.add(matrix.name)
                elif matrix.has("bias") and self._bias(matrix).any():
                    raise UnsupportedError(f"`Experts` has no place for {matrix.name}.bias")
        projections = {"gate_up": gate_up, "down": down}
        methods = {
            key: self._method_for(projections[key], how)
            for key, how in zip(projections, rounded, strict=True)
        }
        bit = max(widest_bit(methods[key], projections[key]) for key in projections)
        keywords: dict[str, Any] = {"bit": bit}
        for key, projection in projections.items():
            local = [projection[expert] for expert in local_experts]
            keywords[key], keywords[f"{key}_order"] = join(methods[key], local, bit, self._dtype)
        return keywords

    def _method_for(self, projection: Projection, rounded: Rounded) -> Method:
        names = [matrix.name for parts in projection for matrix in parts]
        quantized = [name for name in names if self.is_quantized(name)]
        if self._method is not None and len(quantized) == len(names):
            return self._method
        if quantized:
            other = next(name for name in names if not self.is_quantized(name))
            raise UnsupportedError(f"{quantized[0]} is quantised, but {other} beside it is not")
        if rounded.bit is None:
            raise UnsupportedError(f"{names[0]} was expected to be stored quantised, but is not")
        group_size = rounded.group_size
        if group_size is None:
            group_size = fitting_group_size(projection[0][0].columns)
        return Rounding(Scheme(rounded.bit, group_size, rounded.symmetric), self._dtype)

    def _bias(self, matrix: Matrix) -> Tensor:
        if not matrix.has("bias"):
            return torch.zeros(matrix.rows, dtype=self._dtype, device=self._device)
        stored = matrix.read("bias", FLOATS, matrix.rows)
        return cast_checked(matrix.tensor_name("bias"), stored, self._dtype)

    def _skip_zero_bias(self, matrix: Matrix) -> None:
        """AutoGPTQ saves a bias of zeros for layers that have none. Any other stays unread."""
        name = matrix.tensor_name("bias")
        if name in self.files.unread and self._bias(matrix).any():
            self.files.unread.add(name)

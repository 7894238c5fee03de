"""The layers that hold large weights, each in a form for quantised weights and one for floats."""

from collections.abc import Sequence

from torch import Tensor

from .. import _operators as ops
from .._nn.experts import Experts
from .._nn.linear import Linear


class FloatLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self._bias = weight, bias

    def forward(self, x: Tensor, *, out: Tensor) -> None:
        ops.linear(x, self.weight, out, bias=self._bias)


class SideBySide:
    """Projections of one input that are stored too differently to be joined into one."""

    def __init__(self, parts: Sequence["Projection"], widths: Sequence[int]) -> None:
        self._parts, self._widths = parts, widths

    def forward(self, x: Tensor, *, out: Tensor) -> None:
        for part, columns in zip(self._parts, out.split_with_sizes(self._widths, 1), strict=True):
            contiguous = x.new_empty(columns.shape)
            part.forward(x, out=contiguous)
            ops.scale_and_add(contiguous, columns)  # a copy


class FloatExperts:
    def __init__(self, gate_up: Tensor, down: Tensor) -> None:
        self._gate_up, self._down = gate_up, down

    def forward(self, x: Tensor, weights: Tensor, ids: Tensor, *, out: Tensor) -> None:
        ops.unquantized_experts(x, self._gate_up, self._down, weights, ids, out)


Projection = Linear | FloatLinear | SideBySide
RoutedExperts = Experts | FloatExperts


class Embedding:
    """Its table may be a head's quantised weights, so that a tied model stores them once."""

    def __init__(self, table: Tensor | Linear, scale: float) -> None:
        self._table, self._scale = table, scale

    def forward(self, token_ids: Tensor, *, out: Tensor) -> None:
        table, scale = self._table, self._scale
        if isinstance(table, Linear):
            ops.quantized_embedding(
                token_ids,
                table.packed_bytes,
                out,
                layout=table.layout,
                vocab_size=table.out_features,
                scale=scale,
            )
        else:
            ops.embedding(token_ids, table, out, scale=scale)

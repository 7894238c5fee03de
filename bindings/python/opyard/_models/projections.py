"""The layers that hold large weights, each in a form for quantised weights and one for floats."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import _operators as ops
from .._nn.linear import Linear

Projection = Callable[[Tensor], Tensor]
RoutedExperts = Callable[[Tensor, Tensor, Tensor], Tensor]  # of x, routing weights and ids


class FloatLinear:
    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype | None = None
    ) -> None:
        self.weight, self._bias, self._dtype = weight, bias, dtype
        self._outputs = len(weight)

    def __call__(self, x: Tensor) -> Tensor:
        out = x.new_empty(x.shape[0], self._outputs, dtype=self._dtype)
        ops.linear(x, self.weight, out, bias=self._bias)
        return out


class SideBySide:
    """Projections of one input that are stored too differently to be joined into one."""

    def __init__(self, parts: Sequence[Projection], widths: Sequence[int]) -> None:
        self._parts, self._widths = parts, widths

    def __call__(self, x: Tensor) -> Tensor:
        out = x.new_empty(x.shape[0], sum(self._widths))
        for part, columns in zip(self._parts, out.split_with_sizes(self._widths, 1), strict=True):
            ops.scale_and_add(part(x), columns)  # a copy
        return out


class FloatExperts:
    def __init__(self, gate_up: Tensor, down: Tensor) -> None:
        self._gate_up, self._down = gate_up, down

    def __call__(self, x: Tensor, routing_weights: Tensor, expert_ids: Tensor) -> Tensor:
        out = torch.empty_like(x)
        ops.unquantized_experts(x, self._gate_up, self._down, routing_weights, expert_ids, out)
        return out


class Embedding:
    """Its table may be a head's quantised weights, so that a tied model stores them once."""

    def __init__(self, table: Tensor | Linear, scale: float, dtype: torch.dtype) -> None:
        self._table, self._scale, self._dtype = table, scale, dtype
        self._width = table.in_features if isinstance(table, Linear) else table.shape[1]

    def __call__(self, token_ids: Tensor) -> Tensor:
        table, scale = self._table, self._scale
        out = token_ids.new_empty(token_ids.shape[0], self._width, dtype=self._dtype)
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
        return out

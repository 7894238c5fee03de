"""The layers that hold large weights, each in a form for quantised weights and one for floats."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .. import _operators as ops
from .._nn.experts import Experts
from .._nn.linear import Linear
from .slots import Slots


class FloatLinear:
    def __init__(
        self, weight: Tensor, bias: Tensor | None, batch_invariant: bool, slots: Slots
    ) -> None:
        self.weight, self._bias, self._batch_invariant = weight, bias, batch_invariant
        self._slot = slots.of("linear")

    def forward(self, x: Tensor, *, out: Tensor) -> None:
        ops.linear(
            x,
            self.weight,
            out,
            bias=self._bias,
            batch_invariant=self._batch_invariant,
            slot=self._slot,
        )


class SideBySide:
    """Projections of one input that are stored too differently to be joined into one."""

    def __init__(self, parts: Sequence["Projection"], widths: Sequence[int], slots: Slots) -> None:
        self._parts, self._widths = parts, widths
        self._slot = slots.of("scale_and_add")

    def forward(self, x: Tensor, *, out: Tensor) -> None:
        for part, columns in zip(self._parts, out.split_with_sizes(self._widths, 1), strict=True):
            contiguous = x.new_empty(columns.shape)
            part.forward(x, out=contiguous)
            ops.scale_and_add(contiguous, columns, slot=self._slot)  # a copy


class FloatExperts:
    def __init__(self, gate_up: Tensor, down: Tensor, slots: Slots, **keywords: Any) -> None:
        """The `keywords` are the biases and the activation, as `Experts` takes them."""
        self._gate_up, self._down = gate_up, down
        self._keywords: dict[str, Any] = keywords | {"slot": slots.of("unquantized_experts")}

    def forward(self, x: Tensor, weights: Tensor, ids: Tensor, *, out: Tensor) -> None:
        ops.unquantized_experts(x, self._gate_up, self._down, weights, ids, out, **self._keywords)


Projection = Linear | FloatLinear | SideBySide
RoutedExperts = Experts | FloatExperts


class Embedding:
    """A quantised table is held as a `Linear`, which a tied model shares with its head."""

    def __init__(self, table: Tensor | Linear, scale: float, slots: Slots) -> None:
        self._table, self._scale = table, scale
        self._slot = slots.of("quantized_embedding" if isinstance(table, Linear) else "embedding")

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
                slot=self._slot,
            )
        else:
            ops.embedding(token_ids, table, out, scale=scale, slot=self._slot)

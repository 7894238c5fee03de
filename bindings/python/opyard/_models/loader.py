"""Reads a checkpoint's weights into layers, and rounds them if it is unquantised."""

import warnings
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._checkpoints.biases import check_expert_biases
from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.methods.base import Scheme
from .._checkpoints.mix import LayerKind, mixed_scheme
from .._nn.activations import check_activations, suits
from .._nn.experts import Experts
from .._nn.linear import Linear
from .._runtime.errors import ArgumentError
from .projections import FloatExperts, FloatLinear, Projection, RoutedExperts, SideBySide
from .slots import Slots

Held = TypeVar("Held", bound=Tensor | torch.nn.Module)


class ActivationRounding(NamedTuple):
    """What quantised layers round their inputs to. If optional, a layer that cannot does not."""

    activations: str | None
    is_optional: bool = False


class Loader:
    """Builds layers from a checkpoint's weights, and keeps two facts about them.

    `weight_bytes` is their total size. `activations` is what they round their inputs to, if any do.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        bit: int | None,
        group_size: int | None,
        rounding: ActivationRounding,
        slots: Slots,
        batch_invariant: bool = False,
    ) -> None:
        self.checkpoint, self.slots, self.batch_invariant = checkpoint, slots, batch_invariant
        self._bit = bit if checkpoint.quant_method is None else None
        self._group_size = group_size
        self._rounding = rounding
        self.weight_bytes = 0
        self.activations: str | None = None

    def vector(self, name: str, size: int, dtype: torch.dtype | None = None) -> Tensor:
        return self._count(self.checkpoint.tensor(name, [size], dtype))

    def floats(self, name: str, rows: int, columns: int) -> Tensor:
        """A matrix that is never rounded, and is dequantised if it is stored quantised."""
        return self._count(self.checkpoint.weight(name, (rows, columns)).contiguous())

    def float_linear(self, name: str, rows: int, columns: int, bias: bool = False) -> FloatLinear:
        biases = self.vector(f"{name}.bias", rows) if bias else None
        return FloatLinear(
            self.floats(name, rows, columns), biases, self.batch_invariant, self.slots
        )

    def linear(
        self, rows: dict[str, int], columns: int, bias: bool = False, kind: LayerKind = "other"
    ) -> Projection:
        """One layer for the matrices that `rows` names, with their outputs side by side."""
        if len(rows) > 1 and not self.checkpoint.can_join(*rows):
            parts = [self.linear({name: rows[name]}, columns, bias, kind) for name in rows]
            return SideBySide(parts, list(rows.values()), self.slots)

        shapes = [(count, columns) for count in rows.values()]
        keywords: dict[str, Any]
        if self.checkpoint.is_quantized(next(iter(rows))):
            keywords = self.checkpoint.linear(*rows, shapes=shapes)
        elif scheme := self._scheme(kind, columns):
            keywords = self.checkpoint.linear(
                *rows, shapes=shapes, bit=scheme.bit, group_size=scheme.group_size
            )
        else:
            weights = [self.floats(name, count, columns) for name, count in rows.items()]
            weight = weights[0] if len(weights) == 1 else torch.cat(weights)
            biases = self._biases(rows, bias)
            if biases is not None:
                self._count(biases)
            return FloatLinear(weight, biases, self.batch_invariant, self.slots)
        keywords["bias"] = self._biases(rows, bias)
        slot = self.slots.of("quantized_linear")
        layer = Linear(**keywords, slot=slot, batch_invariant=self.batch_invariant)
        layer.activations = self._activations_for(slot, layer.format)
        return self._count(layer)

    def table(self, name: str, rows: int, columns: int) -> Tensor | Linear:
        """An embedding's table. It is never rounded, but stays quantised if it is stored so."""
        if self.checkpoint.is_quantized(name):
            keywords = self.checkpoint.linear(name, shapes=[(rows, columns)])
            if keywords.get("order") is None:  # `quantized_embedding` takes none
                keywords["bias"] = self._biases({name: rows}, wanted=False)
                return self._count(Linear(**keywords, slot=self.slots.of("quantized_embedding")))
        return self.floats(name, rows, columns)

    def experts(
        self, block: str, shape: tuple[int, int, int], bias: bool, activation: dict[str, Any]
    ) -> RoutedExperts:
        """`shape` is `[E, H, I]`, and `activation` holds keywords of `Experts`."""
        _, hidden, intermediate = shape
        first, second = self._scheme("mlp", hidden), self._scheme("mlp", intermediate)
        if self._stays_quantized(block):
            keywords = self.checkpoint.experts(block, shape)
        elif first is not None and second is not None:
            group_sizes = first.group_size, second.group_size
            keywords = self.checkpoint.experts(block, shape, bit=first.bit, group_size=group_sizes)
        else:
            gate_up, down = map(self._count, self.checkpoint.expert_weights(block, shape))
            biases = self.checkpoint.expert_biases(block)
            check_expert_biases(self.checkpoint, block, biases, bias)
            biases = {key: self._count(tensor) for key, tensor in biases.items()}
            return FloatExperts(gate_up, down, self.slots, **biases, **activation)
        check_expert_biases(self.checkpoint, block, keywords, bias)
        slot = self.slots.of("quantized_experts")
        experts = Experts(**keywords, **activation, slot=slot, batch_invariant=self.batch_invariant)
        formats = experts.gate_up.format, experts.down.format
        experts.activations = self._activations_for(slot, *formats)
        return self._count(experts)

    def _activations_for(self, slot: int | None, *formats: str) -> str | None:
        wanted, is_optional = self._rounding
        # Only our own kernels are known to be faster for it.
        if is_optional and (slot not in (None, 0) or not suits(wanted, formats)):
            return None
        check_activations(wanted, *formats)
        self.activations = wanted
        return wanted

    def _stays_quantized(self, block: str) -> bool:
        if not self.checkpoint.is_quantized(block):
            return False
        found = self.checkpoint.blocks[block]
        if all(map(self.checkpoint.is_quantized, found.matrix_names(block, range(found.experts)))):
            return True
        warnings.warn(
            "a layer's experts are dequantised, since some of their matrices are stored as floats",
            stacklevel=1,
        )
        return False

    def _scheme(self, kind: LayerKind, columns: int) -> Scheme | None:
        if self._bit is None:
            return None
        return mixed_scheme(kind, columns, self._bit, self._group_size)

    def _biases(self, rows: dict[str, int], wanted: bool) -> Tensor | None:
        sizes = {f"{name}.bias": count for name, count in rows.items()}
        if wanted:
            return torch.cat([self.checkpoint.tensor(name, [size]) for name, size in sizes.items()])
        for name, size in sizes.items():
            # AutoGPTQ saves a bias of zeros for layers that have none.
            if name in self.checkpoint.shapes and self.checkpoint.tensor(name, [size]).any():
                raise ArgumentError(f"the model has no place for {name}")
        return None

    def _count(self, held: Held) -> Held:
        tensors = held.buffers() if isinstance(held, torch.nn.Module) else [held]
        self.weight_bytes += sum(tensor.nbytes for tensor in tensors)
        return held

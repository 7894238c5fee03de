"""Packed weights that look like moe_wna16 tensors to `state_dict`, `to` and `pickle`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._operators import pack_experts, pack_experts_shape, unpack_experts
from .._runtime.errors import ArgumentError

Triple = tuple[Tensor, Tensor, Tensor | None]
State = dict[str, Any]


class Packed(torch.nn.Module):
    """One projection. Its tensors have a first axis of experts if it is `stacked`.

    Hot paths read `_buffers` and `_modules` themselves, since `Module.__getattr__` is slow.
    """

    stacked = True
    packed: Tensor
    order: Tensor | None
    bias: Tensor | None

    def __init__(
        self, label: str, weights: Triple, bit: int, gated: bool, slot: int | None, **extras: Any
    ) -> None:
        super().__init__()
        if not isinstance(weights, tuple | list) or len(weights) != 3:
            raise ArgumentError(f"{label}: expected (qweight, scales, qzeros or None)")
        self.label, self.gated, self.bit, self.slot = label, gated, bit, slot
        self._pack(dict(zip(("qweight", "scales", "qzeros"), weights, strict=True)) | extras)

    def _stack_of(self, name: str, tensor: Any) -> Any:
        """The tensor as `pack_experts` takes it. What is no tensor is left for that to refuse."""
        if not isinstance(tensor, Tensor):
            return tensor
        axes = self.stacked + (1 if name == "order" else 2)
        if tensor.ndim != axes:
            raise ArgumentError(f"{name}: expected {axes} axes, got shape {list(tensor.shape)}")
        if not tensor.is_contiguous() or tensor.data_ptr() % 16:
            tensor = tensor.clone(memory_format=torch.contiguous_format)
        return tensor if self.stacked else tensor[None]

    def _pack(self, state: State) -> None:
        try:
            names = "qweight", "scales", "qzeros", "order"
            qweight, scales, qzeros, order = (self._stack_of(n, state.get(n)) for n in names)
            order = None if order is None else _permutations(order)
            arguments = qweight, scales, qzeros, order, self.bit, self.gated
            shape = pack_experts_shape(*arguments)
            packed = torch.as_tensor(scales).new_empty(shape)
            bias = _bias(state.get("bias"), qweight.shape[1], packed)
            pack_experts(*arguments, packed, slot=self.slot)
        except ArgumentError as error:
            cause = str(error).removeprefix("pack_experts: ")
            raise ArgumentError(f"{self.label}: {cause}") from None
        for name, tensor in ("packed", packed), ("order", order), ("bias", bias):
            self.register_buffer(name, tensor, persistent=False)
        self.experts, self.out_features, row_bytes = qweight.shape
        self.in_features, self.groups = row_bytes * 8 // self.bit, scales.shape[2]
        self.has_zeros = qzeros is not None

    def _unpack(self, shapes_only: bool = False) -> State:
        device, rows = "meta" if shapes_only else self.packed.device, self.out_features

        def empty(rows: int, columns: int, dtype: torch.dtype = torch.uint8) -> Tensor:
            return torch.empty(self.experts, rows, columns, dtype=dtype, device=device)

        qweight = empty(rows, self.in_features * self.bit // 8)
        scales = empty(rows, self.groups, self.packed.dtype)
        qzeros = empty(-(-rows * self.bit // 8), self.groups) if self.has_zeros else None
        if not shapes_only:
            outputs = qweight, scales, qzeros
            unpack_experts(self.packed, self.order, self.bit, self.gated, *outputs, slot=self.slot)
        stacks = {"qweight": qweight, "scales": scales, "qzeros": qzeros, "order": self.order}
        state = {k: t if self.stacked else t[0] for k, t in stacks.items() if t is not None}
        return state if self.bias is None else state | {"bias": self.bias}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Packed":
        probe = fn(self.packed.new_empty(0))
        if (probe.device, probe.dtype) == (self.packed.device, self.packed.dtype):
            super()._apply(fn)
        else:
            self._pack({key: fn(tensor) for key, tensor in self._unpack().items()})
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: tensor for key, tensor in self._unpack().items()})

    def _load_from_state_dict(
        self,
        state_dict: State,
        prefix: str,
        local_metadata: object,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        wanted = self._unpack(shapes_only=True)
        given = {k.removeprefix(prefix): t for k, t in state_dict.items() if k.startswith(prefix)}
        missing_keys += [prefix + key for key in wanted if key not in given]
        unexpected_keys += [prefix + key for key in given if key not in wanted]
        given = {key: tensor for key, tensor in given.items() if key in wanted}
        misshapen = [key for key in given if given[key].shape != wanted[key].shape]
        error_msgs += [
            f"{prefix}{key} has shape {list(given[key].shape)}, not {list(wanted[key].shape)}"
            for key in misshapen
        ]
        if given and not misshapen:
            for key in given.keys() & {"scales", "bias"}:
                given[key] = given[key].to(self.packed.dtype)
            self._pack(self._unpack() | {k: t.to(self.packed.device) for k, t in given.items()})

    # Packed bytes mean nothing on another device or in another release, so pickles hold none.
    def __getstate__(self) -> State:
        return self.__dict__ | {"_buffers": self._unpack()}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state | {"_buffers": {}})
        self._pack(state["_buffers"])

    def extra_repr(self) -> str:
        shape = [self.experts] * self.stacked + [self.out_features, self.in_features]
        return f"{shape}, bit={self.bit}, group_size={self.in_features // self.groups}"


def _permutations(order: Tensor) -> Tensor:
    if isinstance(order, Tensor) and order.dtype in (torch.int32, torch.int64):
        channels = torch.arange(order.shape[1], device=order.device)
        if (order.sort().values == channels).all():
            return order.to(torch.int32, copy=True)
    raise ArgumentError("order: expected integers, each row a permutation of 0 to K - 1")


def _bias(bias: object, rows: int, like: Tensor) -> Tensor | None:
    if bias is None:
        return None
    if not (isinstance(bias, Tensor) and bias.is_floating_point() and bias.shape == (rows,)):
        raise ArgumentError(f"bias: expected a floating-point tensor of shape [{rows}]")
    return bias.detach().to(like, memory_format=torch.contiguous_format, copy=True)

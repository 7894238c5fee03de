"""Packed weights that look like moe_wna16 tensors to `state_dict`, `to` and `pickle`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._operators import pack_weights, pack_weights_shape, unpack_weights
from .._runtime.errors import ArgumentError
from .._runtime.rules import bits_of, ceil_div, has_minimum, integer_format
from .quantize import cast_scales, choose_format

Triple = tuple[Tensor, Tensor, Tensor | None]
State = dict[str, Any]

ALIGNMENT = 16  # in bytes, as the kernels' vector loads need
FLOAT_KEYS = "scales", "minimums", "bias"


def aligned(tensor: Tensor) -> Tensor:
    """The tensor if it is contiguous and aligned, and otherwise a copy that is."""
    if tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


class Packed(torch.nn.Module):
    """One projection: its bytes, and the layout that says how they were packed.

    Its plain tensors have a first axis of experts if it is `stacked`. Hot paths read `_buffers` and
    `_modules` themselves, since `Module.__getattr__` is slow.
    """

    __module__ = "opyard._packed"  # the name that pickles keep

    stacked = True
    packed_bytes: Tensor
    order: Tensor | None
    bias: Tensor | None

    def __init__(
        self,
        label: str,
        weights: Triple,
        bit: int,
        format: str | None,
        gated: bool,
        slot: int | None,
        **extras: Any,
    ) -> None:
        super().__init__()
        if not isinstance(weights, tuple | list) or len(weights) != 3:
            raise ArgumentError(f"{label}: expected (qweight, scales, qzeros or None)")
        try:
            self.format = choose_format(bit, format)
        except ArgumentError as error:
            raise ArgumentError(f"{label}: {error}") from None
        self.label, self.gated, self.bit, self.slot = label, gated, bits_of(self.format), slot
        self._pack(dict(zip(("qweight", "scales", self._offsets), weights, strict=True)) | extras)

    @property
    def _offsets(self) -> str:
        return "minimums" if has_minimum(self.format) else "qzeros"

    @property
    def device(self) -> torch.device:
        return self.packed_bytes.device

    @property
    def packed(self) -> Tensor:
        """The same memory, as `fused_experts` and `wna16_gemm` take it."""
        return self.packed_bytes.view(self.dtype)

    def _stack_of(self, name: str, tensor: Any) -> Any:
        """The tensor as `pack_weights` takes it. What is no tensor is left for that to refuse."""
        if not isinstance(tensor, Tensor):
            return tensor
        axes = 1 if name == "order" else 2
        if self.stacked:
            axes += 1
        if tensor.ndim != axes:
            raise ArgumentError(f"{name}: expected {axes} axes, got shape {list(tensor.shape)}")
        return aligned(tensor) if self.stacked else aligned(tensor)[None]

    def _pack(self, state: State) -> None:
        try:
            names = "qweight", "scales", self._offsets, "order"
            qweight, scales, offsets, order = (self._stack_of(n, state.get(n)) for n in names)
            order = None if order is None else _permutations(order)
            how: Any = {self._offsets: offsets, "format": self.format, "gated": self.gated}
            shape = pack_weights_shape(qweight, scales, order=order, **how)
            if not isinstance(scales, Tensor):
                scales = from_dlpack(scales)
            packed = scales.new_empty(shape, dtype=torch.uint8)
            bias = _bias(state.get("bias"), qweight.shape[1], scales)
            self.layout = pack_weights(qweight, scales, packed, order=order, slot=self.slot, **how)
        except ArgumentError as error:
            cause = str(error).removeprefix("pack_weights: ")
            raise ArgumentError(f"{self.label}: {cause}") from None
        for name, tensor in ("packed_bytes", packed), ("order", order), ("bias", bias):
            self.register_buffer(name, tensor, persistent=False)
        self.experts, self.out_features, row_bytes = qweight.shape
        self.in_features, self.groups = row_bytes * 8 // self.bit, scales.shape[2]
        self.dtype, self.has_zeros = scales.dtype, offsets is not None

    def _unpack(self, shapes_only: bool = False) -> State:
        device, rows = "meta" if shapes_only else self.device, self.out_features

        def empty(rows: int, columns: int, dtype: torch.dtype = torch.uint8) -> Tensor:
            return torch.empty(self.experts, rows, columns, dtype=dtype, device=device)

        stacks: State = {
            "qweight": empty(rows, self.in_features * self.bit // 8),
            "scales": empty(rows, self.groups, self.dtype),
        }
        if has_minimum(self.format):
            stacks["minimums"] = empty(rows, self.groups, self.dtype)
        elif self.has_zeros:
            stacks["qzeros"] = empty(ceil_div(rows * self.bit, 8), self.groups)
        if self.order is not None:
            stacks["order"] = self.order
        if not shapes_only:
            unpack_weights(self.packed_bytes, layout=self.layout, slot=self.slot, **stacks)
        state = {key: stack if self.stacked else stack[0] for key, stack in stacks.items()}
        return state if self.bias is None else state | {"bias": self.bias}

    def _converted(self, state: State, device: torch.device, dtype: torch.dtype) -> State:
        state = {key: tensor.to(device) for key, tensor in state.items()}
        state["scales"] = cast_scales(f"{self.label}: scales", state["scales"], dtype)
        return {key: t.to(dtype) if key in FLOAT_KEYS else t for key, t in state.items()}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Packed":
        probe = fn(self.packed.new_empty(0))
        if (probe.device, probe.dtype) != (self.device, self.dtype):
            self._pack(self._converted(self._unpack(), probe.device, probe.dtype))
            return self
        # Seen as floats of the dtype that `fn` gives, the bytes are safe from any cast.
        self.packed_bytes = fn(self.packed).view(torch.uint8)
        if self.order is not None:
            self.order = fn(self.order.view(self.dtype)).view(torch.int32)
        if self.bias is not None:
            self.bias = fn(self.bias)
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
        faults = []
        for key, tensor in given.items():
            if not isinstance(tensor, Tensor):
                faults.append(f"{key} is a {type(tensor).__name__}, not a tensor")
            elif tensor.shape != wanted[key].shape:
                faults.append(
                    f"{key} has shape {list(tensor.shape)}, not {list(wanted[key].shape)}"
                )
            elif key in FLOAT_KEYS and not (tensor.is_floating_point() and tensor.itemsize > 1):
                # Another format's scales, such as exponents, would be cast to wrong numbers.
                faults.append(f"{key} is {tensor.dtype}, not floating-point of 16 bits or more")
        error_msgs += [prefix + fault for fault in faults]
        if given and not faults:
            self._pack(self._converted(self._unpack() | given, self.device, self.dtype))

    # Packed bytes mean nothing on another device or in another release, so pickles hold none.
    def __getstate__(self) -> State:
        return self.__dict__ | {"_buffers": self._unpack(), "layout": None}

    def __setstate__(self, state: State) -> None:
        released = {"format": integer_format(state["bit"])}  # 0.1.0 stored only `bit`
        super().__setstate__(released | state | {"_buffers": {}})
        self._pack(state["_buffers"])

    def extra_repr(self) -> str:
        shape = [self.out_features, self.in_features]
        if self.stacked:
            shape.insert(0, self.experts)
        return f"{shape}, format={self.format}, group_size={self.in_features // self.groups}"


def explain_refusal(caller: str, weights: Packed, x: Tensor, error: ArgumentError) -> ArgumentError:
    """An operator's refusal, in terms of what the module's caller passed."""
    if x.device != weights.device:
        cause = f"x: is on {x.device}, but the weights are on {weights.device}"
    elif x.dtype != weights.dtype:
        cause = f"x: its dtype is {x.dtype}, but the weights are for {weights.dtype}"
    elif x.shape[-1:] != (weights.in_features,):
        cause = f"x: expected shape [..., {weights.in_features}], got {list(x.shape)}"
    else:
        cause = str(error).partition(": ")[2].replace("input", "x")
    return ArgumentError(f"{caller}: {cause}")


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

"""Packed weights that look like plain tensors to `state_dict`, `to` and `pickle`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._operators import pack_weights, pack_weights_shape, unpack_weights
from .._runtime import rules
from .._runtime.errors import ArgumentError, UnsupportedError
from . import plain
from .huge_pages import bytes_for_weights
from .plain import State, Weights
from .quantize import cast_scales, check_dtype, choose_format

ALIGNMENT = 16  # in bytes, as the kernels' vector loads need
HOW_TO_USE_SLOT_31 = (
    "Give slot=31 to the module or to load_model. Give LLM a slot of 31 for each quantised "
    "operator of the model, as in slots={'quantized_linear': 31, 'quantized_experts': 31}"
)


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
        weights: Weights,
        bit: int,
        format: str | None,
        gated: bool,
        slot: int | None,
        dtype: torch.dtype | None,
        **extras: Any,
    ) -> None:
        super().__init__()
        try:
            check_dtype(dtype)
            self.format = choose_format(bit, format)
            state = plain.by_name(weights, self.format)
        except ArgumentError as error:
            raise ArgumentError(f"{label}: {error}") from None
        self.label, self.gated, self.slot = label, gated, slot
        self.bit = rules.bits_of(self.format)  # in `qweight`
        self._pack(state | extras, dtype or torch.bfloat16)
        if dtype not in (None, self.dtype):
            raise ArgumentError(f"{label}: dtype: is {dtype}, but the scales are {self.dtype}")

    @property
    def _cast_keys(self) -> tuple[str, ...]:
        """The tensors that have the activations' dtype."""
        return ("scales", "minimums", "bias") if rules.has_half_scales(self.format) else ("bias",)

    @property
    def device(self) -> torch.device:
        return self.packed_bytes.device

    @property
    def packed(self) -> Tensor:
        """The same memory, as `fused_experts` and `wna16_gemm` take it."""
        return self.packed_bytes.view(self.dtype)

    def _stack_of(self, name: str, tensor: Any) -> Any:
        """The tensor as `pack_weights` takes it. Anything else is passed on for it to refuse."""
        if not isinstance(tensor, Tensor):
            return tensor
        axes = 1 if name == "order" else 2
        if self.stacked:
            axes += 1
        if tensor.ndim != axes:
            raise ArgumentError(f"{name}: expected {axes} axes, got shape {list(tensor.shape)}")
        return aligned(tensor) if self.stacked else aligned(tensor)[None]

    def _pack(self, state: State, dtype: torch.dtype) -> None:
        """`dtype` is that of the activations. If the scales have that dtype, theirs is used."""
        try:
            names = [*plain.tensor_names(self.format), "order"]
            stacks = {name: self._stack_of(name, state.get(name)) for name in names}
            if stacks["order"] is not None:
                stacks["order"] = plain.permutations(stacks["order"])
            how: Any = {"format": self.format, "gated": self.gated}
            shape = pack_weights_shape(**stacks, **how)
            plain.refuse_nan(stacks, self.format)
            scales = stacks["scales"]
            if not isinstance(scales, Tensor):
                scales = from_dlpack(scales)
            if rules.has_half_scales(self.format):
                dtype = scales.dtype
            experts, rows, groups = scales.shape
            bias_shape = [experts, rows] if self.stacked else [rows]
            bias = plain.copy_of_bias(state.get("bias"), bias_shape, scales.device, dtype)
            packed = bytes_for_weights(shape, scales.device)
            self.layout = pack_weights(**stacks, packed=packed, slot=self.slot, **how)
        except ArgumentError as error:
            cause = str(error).removeprefix("pack_weights: ")
            raise ArgumentError(f"{self.label}: {cause}") from None
        except UnsupportedError as error:
            if not str(error).endswith("slot 31 can)"):
                raise
            cause = str(error).removeprefix("pack_weights: ")
            raise UnsupportedError(f"{self.label}: {cause}. {HOW_TO_USE_SLOT_31}") from None
        for name, tensor in ("packed_bytes", packed), ("order", stacks["order"]), ("bias", bias):
            self.register_buffer(name, tensor, persistent=False)
        self.experts, self.out_features, self.groups = experts, rows, groups
        self.in_features = stacks["qweight"].shape[2] * 8 // self.bit
        self.dtype, self.has_zeros = dtype, stacks.get("qzeros") is not None

    def _unpack(self, shapes_only: bool = False) -> State:
        device, rows = "meta" if shapes_only else self.device, self.out_features
        scales = rows, self.groups, rules.scales_dtype(self.format, self.dtype)
        subscales = rows, self.in_features // rules.group_multiple(self.format), torch.uint8
        kinds = {
            "qweight": (rows, self.in_features * self.bit // 8, torch.uint8),
            "qzeros": (rules.ceil_div(rows * self.bit, 8), self.groups, torch.uint8),
            **dict.fromkeys(("scales", "minimums"), scales),
            **dict.fromkeys(("subscales", "subminimums"), subscales),
        }
        stacks: State = {}
        for name in plain.tensor_names(self.format):
            if name != "qzeros" or self.has_zeros:
                height, width, dtype = kinds[name]
                stacks[name] = torch.empty(self.experts, height, width, dtype=dtype, device=device)
        if self.order is not None:
            stacks["order"] = self.order
        if not shapes_only:
            unpack_weights(self.packed_bytes, layout=self.layout, slot=self.slot, **stacks)
        state = {key: stack if self.stacked else stack[0] for key, stack in stacks.items()}
        return state if self.bias is None else state | {"bias": self.bias}

    def _state_dict(self, shapes_only: bool = False) -> State:
        """Formats may have tensors of the same shapes, so all but int4 and int8 add their name."""
        state = self._unpack(shapes_only)
        if self.format != rules.integer_format(self.bit):
            state["format"] = torch.tensor(
                list(self.format.encode()), dtype=torch.uint8, device="cpu"
            )
        return state

    def _repack(self, state: State, device: torch.device, dtype: torch.dtype) -> None:
        state = {key: tensor.to(device) for key, tensor in state.items()}
        if "scales" in self._cast_keys:
            state["scales"] = cast_scales(f"{self.label}: scales", state["scales"], dtype)
        self._pack({k: t.to(dtype) if k in self._cast_keys else t for k, t in state.items()}, dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Packed":
        probe = fn(self.packed.new_empty(0))
        if (probe.device, probe.dtype) != (self.device, self.dtype):
            if probe.dtype not in (torch.float16, torch.bfloat16):
                cause = f"its dtype would be {probe.dtype}, but must be float16 or bfloat16"
                raise ArgumentError(f"{self.label}: {cause}")
            self._repack(self._unpack(), probe.device, probe.dtype)
            return self
        # `fn` may cast, so it gets the bytes as floats of the dtype that it leaves unchanged.
        self.packed_bytes = fn(self.packed).view(torch.uint8)
        if self.order is not None:
            self.order = fn(self.order.view(self.dtype)).view(torch.int32)
        if self.bias is not None:
            self.bias = fn(self.bias)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + key: tensor for key, tensor in self._state_dict().items()})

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
        wanted = self._state_dict(shapes_only=True)
        given = {k.removeprefix(prefix): t for k, t in state_dict.items() if k.startswith(prefix)}
        missing_keys += [prefix + key for key in wanted if key not in given]
        unexpected_keys += [prefix + key for key in given if key not in wanted]
        faults = []
        if "format" in given and not _same_bytes(given.pop("format"), wanted.get("format")):
            faults.append(f"format is not that of this module, which is {self.format}")
        given = {key: tensor for key, tensor in given.items() if key in wanted}
        for key, tensor in given.items():
            if not isinstance(tensor, Tensor):
                faults.append(f"{key} is a {type(tensor).__name__}, not a tensor")
            elif tensor.shape != wanted[key].shape:
                faults.append(
                    f"{key} has shape {list(tensor.shape)}, not {list(wanted[key].shape)}"
                )
            elif key not in self._cast_keys:
                if key != "order" and tensor.dtype != wanted[key].dtype:
                    faults.append(f"{key} is {tensor.dtype}, not {wanted[key].dtype}")
            elif not (tensor.is_floating_point() and tensor.itemsize > 1):
                # Another format's scales, such as exponents, would be cast to wrong numbers.
                faults.append(f"{key} is {tensor.dtype}, not floating-point of 16 bits or more")
        error_msgs += [prefix + fault for fault in faults]
        if given and not faults:
            self._repack(self._unpack() | given, self.device, self.dtype)

    # Packed bytes mean nothing on another device or in another release, so pickles hold none.
    def __getstate__(self) -> State:
        return self.__dict__ | {"_buffers": self._unpack(), "layout": None}

    def __setstate__(self, state: State) -> None:
        released = {"format": rules.integer_format(state["bit"])}  # 0.1.0 stored only `bit`
        super().__setstate__(released | state | {"_buffers": {}})
        self._pack(state["_buffers"], state.get("dtype", torch.bfloat16))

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


def _same_bytes(given: object, wanted: Tensor | None) -> bool:
    return isinstance(given, Tensor) and wanted is not None and given.tolist() == wanted.tolist()

"""Checks the plain tensors that a user gives for one projection."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .._references.common.formats import format_named
from .._runtime import rules
from .._runtime.errors import ArgumentError

Triple = tuple[Tensor, Tensor, Tensor | None]
Weights = Triple | Mapping[str, Tensor]
State = dict[str, Any]

# torch's dtypes for bytes that the operators take as uint8.
BYTE_DTYPES = torch.int8, torch.float8_e4m3fn, torch.float8_e8m0fnu


def tensor_names(format: str) -> list[str]:
    """The format's plain tensors, as `pack_weights` names them."""
    has = {
        "qzeros": rules.has_zero,
        "minimums": rules.has_minimum,
        "subscales": rules.has_subscale,
        "subminimums": rules.has_subminimum,
    }
    return ["qweight", "scales", *(name for name in has if has[name](format))]


def _check_scales_dtype(scales: object, format: str) -> None:
    allowed = [rules.scales_dtype(format, half) for half in (torch.float16, torch.bfloat16)]
    if isinstance(scales, Tensor) and scales.dtype not in allowed:
        names = " or ".join(map(str, dict.fromkeys(allowed)))
        cause = f"its dtype is {scales.dtype}, but for {format} it must be {names}"
        raise ArgumentError(f"scales: {cause.replace('torch.', '')}")


def by_name(weights: Weights, format: str) -> State:
    names = tensor_names(format)
    if isinstance(weights, Mapping):
        state: State = dict(weights)
    elif isinstance(weights, tuple | list) and len(weights) == 3:
        third = names[2] if len(names) > 2 else "qzeros"
        state = dict(zip(("qweight", "scales", third), weights, strict=True))
    else:
        raise ArgumentError("expected (qweight, scales, qzeros or None), or those tensors by name")
    for name, tensor in state.items():
        if tensor is not None and name not in names:
            raise ArgumentError(f"{name}: format {format} has only {', '.join(names)}")
        # Signed bytes would be misread as the unsigned codes of int8.
        is_bytes = isinstance(tensor, Tensor) and tensor.dtype in BYTE_DTYPES
        if is_bytes and not rules.has_zero(format):
            state[name] = tensor.view(torch.uint8)
    _check_scales_dtype(state.get("scales"), format)
    return state


def refuse_nan(state: State, format: str) -> None:
    """The kernels would read these bytes as numbers."""
    for name, holds_nan in getattr(format_named(format), "HOLDS_NAN", {}).items():
        if isinstance(state[name], Tensor) and holds_nan(state[name]):
            raise ArgumentError(f"{name}: holds a byte that stands for NaN in {format}")


def permutations(order: Tensor) -> Tensor:
    if isinstance(order, Tensor) and order.dtype in (torch.int32, torch.int64):
        channels = torch.arange(order.shape[1], device=order.device)
        if (order.sort().values == channels).all():
            return order.to(torch.int32, copy=True)
    raise ArgumentError("order: expected integers, each row a permutation of 0 to K - 1")


def copy_of_bias(
    bias: object, shape: list[int], device: torch.device, dtype: torch.dtype
) -> Tensor | None:
    if bias is None:
        return None
    if not (isinstance(bias, Tensor) and bias.is_floating_point() and list(bias.shape) == shape):
        raise ArgumentError(f"bias: expected a floating-point tensor of shape {shape}")
    return bias.detach().to(device, dtype, memory_format=torch.contiguous_format, copy=True)

"""Rounds a user's weights, after checking the arguments."""

import torch
from torch import Tensor

from .._references.common.formats import format_named
from .._references.common.wna16 import Weights
from .._runtime.build import FORMAT_TRAITS
from .._runtime.errors import ArgumentError
from .._runtime.rules import bits_of, group_multiple, integer_format

DEFAULT_BIT = 4
WHOLE_ROW = -1  # as a group size
# Rounding to bfloat16 moves a scale by at most 0.4%. More than this is underflow.
MAX_CAST_ERROR = 0.01


def choose_format(bit: int, format: str | None) -> str:
    """`bit` names int4 or int8 unless a format is given."""
    if type(bit) is not int or bit not in (4, 8):
        raise ArgumentError(f"bit: must be 4 or 8, got {bit!r}")
    if format is None:
        return integer_format(bit)
    if format not in list(FORMAT_TRAITS):
        raise ArgumentError(f"format: {format!r} is not one of {', '.join(FORMAT_TRAITS)}")
    if bit not in (DEFAULT_BIT, bits_of(format)):
        raise ArgumentError(f"bit: is {bit}, but format {format} has {bits_of(format)} bits")
    return format


def check_scheme(bit: int, group_size: int, format: str | None = None) -> None:
    multiple = group_multiple(choose_format(bit, format))
    if type(group_size) is not int or not (
        group_size == WHOLE_ROW or (group_size > 0 and group_size % multiple == 0)
    ):
        raise ArgumentError(
            f"group_size: must be {WHOLE_ROW} or a multiple of {multiple}, got {group_size!r}"
        )


def cast_scales(name: str, scales: Tensor, dtype: torch.dtype) -> Tensor:
    """Refuses scales that overflow in `dtype`, or that lose the layer to underflow."""
    if scales.dtype == dtype:
        return scales
    cast, exact = scales.to(dtype), scales.float()
    if (cast.isinf() & exact.isfinite()).any():
        raise ArgumentError(f"{name}: some are too large for {dtype}")
    # A few dead groups may vanish. A group of zeros has a subnormal scale, which counts as 0.
    lost = (cast.float() - exact).abs().mean()
    if lost > MAX_CAST_ERROR * exact.abs().mean() + torch.finfo(torch.float32).tiny:
        raise ArgumentError(f"{name}: they are too small for {dtype}; use bfloat16")
    return cast


def checked_group_size(name: str, columns: int, group_size: int, format: str) -> int:
    """The channels in each group of a row of the weights `name`."""
    multiple = group_multiple(format)
    size = columns if group_size == WHOLE_ROW else group_size
    if not size or size % multiple or columns % size:
        fitting = [n for n in (128, 64, 32, 16) if n >= multiple and columns % n == 0]
        raise ArgumentError(
            f"group_size: must be a multiple of {multiple} that divides the {columns} inputs of "
            f"{name}, got {group_size!r}" + (f"; {fitting[0]} fits" if columns and fitting else "")
        )
    return size


def check_scales(name: str, scales: Tensor) -> None:
    if not scales.isfinite().all():
        raise ArgumentError(f"{name}: holds values that are not finite in {scales.dtype}")


def quantize_checked(
    name: str,
    weights: Tensor,
    axes: int,
    bit: int,
    group_size: int,
    dtype: torch.dtype | None,
    format: str | None = None,
) -> Weights:
    """Rounds a user's weights. Those with 2 axes become one expert."""
    check_scheme(bit, group_size, format)
    format = choose_format(bit, format)
    if dtype not in (None, torch.float16, torch.bfloat16):
        raise ArgumentError(f"dtype: must be float16 or bfloat16, got {dtype}")
    if not (isinstance(weights, Tensor) and weights.is_floating_point() and weights.ndim == axes):
        raise ArgumentError(f"{name}: expected a floating-point tensor with {axes} axes")
    size = checked_group_size(name, weights.shape[-1], group_size, format)
    dtype = dtype or (torch.float16 if weights.dtype == torch.float16 else torch.bfloat16)
    stack = weights if axes == 3 else weights[None]
    found = format_named(format).quantize(stack, size, dtype)
    check_scales(name, found.scales)
    return found

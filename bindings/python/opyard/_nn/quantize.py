"""Rounds a user's weights, after checking the arguments."""

import torch
from torch import Tensor

from .._references.common import formats
from .._runtime import defaults
from .._runtime.build import FORMAT_TRAITS
from .._runtime.errors import ArgumentError
from .._runtime.rules import group_multiple, integer_format

DEFAULT_BIT = int(defaults.DEFAULT_BIT)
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
    bits = formats.format_named(format).BITS
    if bit not in (DEFAULT_BIT, bits):
        raise ArgumentError(f"bit: is {bit}, but format {format} has {bits} bits")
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


def check_dtype(dtype: torch.dtype | None) -> None:
    if dtype not in (None, torch.float16, torch.bfloat16):
        raise ArgumentError(f"dtype: must be float16 or bfloat16, got {dtype}")


def activations_dtype(weights: object, dtype: torch.dtype | None) -> torch.dtype:
    check_dtype(dtype)
    if dtype is not None:
        return dtype
    is_float16 = isinstance(weights, Tensor) and weights.dtype == torch.float16
    return torch.float16 if is_float16 else torch.bfloat16


def quantize_checked(
    name: str, weights: Tensor, axes: int, format: str, group_size: int, dtype: torch.dtype
) -> formats.Tensors:
    """The plain tensors of a matrix, or with 3 axes those of each expert."""
    if isinstance(group_size, defaults.Default):
        group_size = formats.format_named(format).GROUP_SIZE
    check_scheme(DEFAULT_BIT, group_size, format)
    if not (isinstance(weights, Tensor) and weights.is_floating_point() and weights.ndim == axes):
        raise ArgumentError(f"{name}: expected a floating-point tensor with {axes} axes")
    size = checked_group_size(name, weights.shape[-1], group_size, format)

    def round_matrix(matrix: Tensor) -> formats.Tensors:
        plain = formats.quantize(format, matrix, size, dtype)
        extremes = torch.stack(matrix.aminmax()) if matrix.numel() else matrix
        for values in plain["scales"], plain.get("minimums", extremes), extremes:
            check_scales(name, values)
        return plain

    if axes == 2:
        return round_matrix(weights)
    # One expert at a time keeps the float32 copy small.
    sample = round_matrix(weights[0] if len(weights) else weights.new_zeros(weights.shape[1:]))
    stacks = {key: t.new_empty(len(weights), *t.shape) for key, t in sample.items()}
    for expert, matrix in enumerate(weights):
        for key, tensor in (round_matrix(matrix) if expert else sample).items():
            stacks[key][expert] = tensor
    return stacks

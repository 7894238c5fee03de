"""Rounds a user's weights, after checking the arguments."""

import torch
from torch import Tensor

from .._references.common.wna16 import Weights, quantize
from .._runtime.errors import ArgumentError


def check_scheme(bit: int, group_size: int) -> None:
    if type(bit) is not int or bit not in (4, 8):
        raise ArgumentError(f"bit: must be 4 or 8, got {bit!r}")
    if type(group_size) is not int or not (
        group_size == -1 or (group_size > 0 and group_size % 32 == 0)
    ):
        raise ArgumentError(f"group_size: must be -1 or a multiple of 32, got {group_size!r}")


def quantize_checked(
    name: str,
    weights: Tensor,
    axes: int,
    bit: int,
    group_size: int,
    dtype: torch.dtype | None,
    symmetric: bool = False,
) -> Weights:
    """`quantize` on a user's arguments. Weights with 2 axes become one expert."""

    def refuse(argument: str, cause: str) -> ArgumentError:
        return ArgumentError(f"{argument}: {cause}")

    check_scheme(bit, group_size)
    if dtype not in (None, torch.float16, torch.bfloat16):
        raise refuse("dtype", f"must be float16 or bfloat16, got {dtype}")
    if not (isinstance(weights, Tensor) and weights.is_floating_point() and weights.ndim == axes):
        raise refuse(name, f"expected a floating-point tensor with {axes} axes")
    columns = weights.shape[-1]
    size = columns if group_size == -1 else group_size
    if not size or size % 32 or columns % size:
        raise refuse(
            "group_size",
            f"must be a multiple of 32 that divides the {columns} inputs of {name}, "
            f"got {group_size!r}",
        )
    dtype = dtype or (torch.float16 if weights.dtype == torch.float16 else torch.bfloat16)
    found = quantize(weights if axes == 3 else weights[None], bit, size, dtype, symmetric)
    if not found.scales.isfinite().all():
        raise refuse(name, f"holds values that are not finite in {dtype}")
    return found

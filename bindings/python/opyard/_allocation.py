"""The checks that `opyard.functional` makes before it allocates an operator's outputs."""

from typing import Any

import torch
from torch.compiler import is_compiling

from . import _native
from ._runtime.errors import ArgumentError

MAX_SIZE = 2**31 - 1


def check_inputs(operator: str, number: int, values: tuple[Any, ...]) -> None:
    """Gives bad input the operator's own error. Traced tensors have no memory, and are skipped."""
    if not isinstance(values[0], torch.Tensor):
        kind = type(values[0]).__name__
        raise ArgumentError(f"{operator}: its first argument must be a torch tensor, got {kind}")
    if not is_compiling():
        _native.check_inputs(number, values)


def size(operator: str, name: str, value: int) -> int:
    if not is_compiling() and (type(value) is not int or not 0 <= value <= MAX_SIZE):
        raise ArgumentError(f"{operator}: {name}: expected a size, 0 to {MAX_SIZE}, got {value!r}")
    return value


def dtype(operator: str, name: str, value: torch.dtype | None, default: torch.dtype) -> torch.dtype:
    if value is not None and not isinstance(value, torch.dtype):  # torch 2.7 traces no union
        raise ArgumentError(f"{operator}: {name}: expected a torch dtype, got {value!r}")
    return default if value is None else value

"""Finds a weight format's reference by name."""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor

from .wna16 import Weights


class Format(Protocol):
    """What each ops/formats/<format>/reference.py defines.

    The third member of `Weights` holds the zero points, or the minimums if the format has those.
    """

    BITS: int

    def quantize(self, weights: Tensor, group_size: int, dtype: torch.dtype) -> Weights:
        """Rounds `[E, N, K]` weights. `dtype` is that of the scales."""

    def dequantize(
        self, weights: Weights, expert: int, dtype: torch.dtype, order: Tensor | None
    ) -> Tensor:
        """One expert's `[N, K]` weights."""


class Layout(NamedTuple):
    """What a layout's token says. A reference gets this in the token's place."""

    format: str
    group_size: int
    dtype: torch.dtype
    gated: bool
    reordered: bool


def format_named(name: str) -> Format:
    return cast(Format, import_module(f"..formats.{name}.reference", __package__))

"""A quantised dense layer as a torch module."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._operators import wna16_gemm
from .._runtime.errors import ArgumentError, speaking_as
from ..torch_ops import _OPS
from .packed import Packed, Triple
from .quantize import quantize_checked


class Linear(Packed):
    """`x @ W.T + bias`, with the weights held once, packed for their device and slot.

    `weights` is `(qweight, scales, qzeros or None)`: one expert of the moe_wna16 layout, without
    the first axis. `order` is `[K]`, for GPTQ's `desc_act`: the stable argsort of `g_idx`.
    """

    stacked = False

    def __init__(
        self,
        weights: Triple,
        bias: Tensor | None = None,
        bit: int = 4,
        *,
        slot: int | None = None,
        order: Tensor | None = None,
    ) -> None:
        super().__init__("Linear", weights, bit, False, slot, order=order, bias=bias)

    @classmethod
    def quantize(
        cls,
        weight: Tensor,
        bias: Tensor | None = None,
        bit: int = 4,
        group_size: int = 128,
        *,
        dtype: torch.dtype | None = None,
        slot: int | None = None,
    ) -> "Linear":
        """Round `[N, K]` weights as `Experts.quantize` does."""
        with speaking_as("Linear.quantize"):
            weights = quantize_checked("weight", weight, 2, bit, group_size, dtype)
        return cls(weights.of(0), bias, bit, slot=slot)

    def forward(self, x: Tensor) -> Tensor:
        """`[..., N]` from `x [..., K]`."""
        if not isinstance(x, Tensor):
            raise ArgumentError(f"Linear: x: expected a torch tensor, got {type(x).__name__}")
        out = x.new_empty(*x.shape[:-1], self.out_features)
        held: Any = self._buffers
        (_OPS.wna16_gemm if is_compiling() else wna16_gemm)(
            x.contiguous(),
            held["packed"],
            held["order"],
            held["bias"],
            self.bit,
            out,
            slot=self.slot,
        )
        return out

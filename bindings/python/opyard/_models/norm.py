"""The norm after attention or an MLP, which first adds that result to the residual."""

from typing import NamedTuple

from torch import Tensor

from .. import _operators as ops


class ResidualNorm(NamedTuple):
    weight: Tensor
    eps: float
    residual_scale: float
    slot: int | None  # of fused_add_rms_norm

    def forward(self, x: Tensor, residual: Tensor) -> None:
        """Adds `x` to `residual`, and replaces `x` with the norm of that sum."""
        weight, eps, scale, slot = self
        ops.fused_add_rms_norm(
            x, residual, weight, eps, x, residual, residual_scale=scale, slot=slot
        )

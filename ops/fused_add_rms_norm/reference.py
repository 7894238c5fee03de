from torch import Tensor

from ..common.maths import normalized


def fused_add_rms_norm(
    input: Tensor, residual: Tensor, weight: Tensor, eps: float, out: Tensor, residual_out: Tensor
) -> None:
    residual_out.copy_(input + residual)
    out.copy_(normalized(residual_out, eps) * weight)

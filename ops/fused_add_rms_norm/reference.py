from torch import Tensor

from ..common.maths import normalized, widen


def fused_add_rms_norm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float,
    out: Tensor,
    residual_out: Tensor,
    residual_scale: float,
) -> None:
    residual_out.copy_(widen(input) * residual_scale + residual)
    out.copy_(normalized(residual_out, eps) * weight)

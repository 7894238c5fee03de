from torch import Tensor

from ..common.maths import normalized


def rms_norm(input: Tensor, weight: Tensor, eps: float, out: Tensor) -> None:
    out.copy_(normalized(input, eps) * weight)

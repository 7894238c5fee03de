from torch import Tensor

from ..common.maths import widen


def swigluoai_and_mul(input: Tensor, out: Tensor, alpha: float, limit: float) -> None:
    gate = widen(input[..., 0::2]).clamp(max=limit)
    up = widen(input[..., 1::2]).clamp(-limit, limit)
    out.copy_(gate * (alpha * gate).sigmoid() * (up + 1))

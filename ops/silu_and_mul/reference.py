from torch import Tensor

from ..common.maths import swiglu, widen


def silu_and_mul(input: Tensor, out: Tensor) -> None:
    out.copy_(swiglu(widen(input)))

from torch import Tensor

from ..common.maths import accurate_gelu, widen


def gelu(input: Tensor, out: Tensor, approximate: str) -> None:
    out.copy_(accurate_gelu(widen(input), approximate))

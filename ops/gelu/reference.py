import math

from torch import Tensor

from ..common.maths import widen


def gelu(input: Tensor, out: Tensor, approximate: str) -> None:
    # torch's own gelu adds 1 to a number near -1, which loses the results of negative inputs.
    x = widen(input)
    if approximate == "tanh":
        cdf = (2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).sigmoid()
    else:
        cdf = (-x / math.sqrt(2)).erfc() / 2
    out.copy_(x * cdf)

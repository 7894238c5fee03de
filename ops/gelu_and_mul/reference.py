from torch import Tensor

from ..common.maths import accurate_gelu, widen


def gelu_and_mul(input: Tensor, out: Tensor) -> None:
    gate, up = widen(input).tensor_split(2, -1)
    out.copy_(accurate_gelu(gate, "none") * up)

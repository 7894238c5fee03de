from torch import Tensor
from torch.nn.functional import gelu

from ..common.maths import widen


def gelu_and_mul(input: Tensor, out: Tensor) -> None:
    gate, up = widen(input).tensor_split(2, -1)
    out.copy_(gelu(gate) * up)

from torch import Tensor

from ..common.maths import widen


def relu(input: Tensor, out: Tensor) -> None:
    out.copy_(widen(input).relu())

from torch import Tensor

from ..common.maths import widen


def sigmoid(input: Tensor, out: Tensor) -> None:
    out.copy_(widen(input).sigmoid())

from torch import Tensor

from ..common.maths import widen


def add(input: Tensor, other: Tensor, out: Tensor) -> None:
    out.copy_(widen(input) + widen(other))

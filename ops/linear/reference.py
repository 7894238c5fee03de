from torch import Tensor

from ..common.maths import widen


def linear(
    input: Tensor, weight: Tensor, out: Tensor, bias: Tensor | None, batch_invariant: bool = False
) -> None:
    product = widen(input) @ widen(weight).T
    out.copy_(product if bias is None else product + bias)

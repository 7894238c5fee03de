from torch import Tensor

from ..common.maths import normalized, widen


def layer_norm(
    input: Tensor, out: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> None:
    x = widen(input)
    result = normalized(x - x.mean(-1, keepdim=True), eps)
    if weight is not None:
        result = result * weight
    out.copy_(result if bias is None else result + bias)

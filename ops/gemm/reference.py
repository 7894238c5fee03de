from torch import Tensor

from ..common.maths import widen


def gemm(a: Tensor, b: Tensor, out: Tensor, c: Tensor | None, alpha: float, beta: float) -> None:
    result = alpha * (widen(a) @ widen(b))
    if c is not None and beta != 0:
        result = result + beta * widen(c)
    out.copy_(result)

from torch import Tensor

from ..common.maths import widen


def scale_and_add(
    input: Tensor, out: Tensor, gate: Tensor | None, addend: Tensor | None, scale: float
) -> None:
    result = widen(input) * scale
    if gate is not None:
        result = result * widen(gate).sigmoid()
    out.copy_(result if addend is None else result + addend)

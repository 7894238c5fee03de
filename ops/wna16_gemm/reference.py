from torch import Tensor

from ..common.maths import widen
from ..pack_experts.reference import weights_in


def wna16_gemm(
    input: Tensor, packed: Tensor, order: Tensor | None, bias: Tensor | None, bit: int, out: Tensor
) -> None:
    x = widen(input)
    y = x @ weights_in(packed, out.shape[-1], bit).dequantize(0, bit, x.dtype, order).T
    out.copy_(y if bias is None else y + bias)

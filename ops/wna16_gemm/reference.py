from torch import Tensor

from ..common.packed import with_layout
from ..quantized_linear.reference import quantized_linear


def wna16_gemm(
    input: Tensor, packed: Tensor, order: Tensor | None, bias: Tensor | None, bit: int, out: Tensor
) -> None:
    packed, layout = with_layout(packed, input.shape[-1], bit, False, order)
    quantized_linear(input, packed, out, order, bias, layout)

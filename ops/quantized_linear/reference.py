from torch import Tensor

from ..common.activations import round_activations
from ..common.formats import Layout
from ..common.maths import widen
from ..common.packed import dequantize_packed


def quantized_linear(
    input: Tensor,
    packed: Tensor,
    out: Tensor,
    order: Tensor | None,
    bias: Tensor | None,
    layout: Layout,
    activations: str | None = None,
    batch_invariant: bool = False,
) -> None:
    x = round_activations(widen(input), activations, order, 0)
    y = x @ dequantize_packed(packed, out.shape[-1], layout, 0, order).to(x.dtype).T
    out.copy_(y if bias is None else y + bias)

from torch import Tensor

from ..common.packed import with_layout
from ..unpack_weights.reference import unpack_weights


def unpack_experts(
    packed: Tensor,
    order: Tensor | None,
    bit: int,
    gated: bool,
    qweight: Tensor,
    scales: Tensor,
    qzeros: Tensor | None,
) -> None:
    packed, layout = with_layout(packed, qweight.shape[2] * 8 // bit, bit, gated, order)
    unpack_weights(packed, qweight, order, layout, scales=scales, qzeros=qzeros)

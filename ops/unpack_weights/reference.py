from torch import Tensor

from ..common.formats import Layout
from ..common.packed import view_packed


def unpack_weights(
    packed: Tensor,
    qweight: Tensor,
    scales: Tensor,
    order: Tensor | None,
    layout: Layout,
    qzeros: Tensor | None,
    minimums: Tensor | None,
) -> None:
    stored = view_packed(packed, qweight.shape[1], layout)
    offsets = qzeros if minimums is None else minimums
    for output, source in zip((qweight, scales, offsets), stored, strict=True):
        if output is not None and source is not None:
            output.copy_(source)

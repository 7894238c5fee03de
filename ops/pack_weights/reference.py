from torch import Tensor

from ..common.formats import Layout, plain_bits, to_fields
from ..common.packed import store_fields


def pack_weights(
    qweight: Tensor,
    scales: Tensor,
    packed: Tensor,
    order: Tensor | None,
    format: str,
    gated: bool,
    **others: Tensor | None,
) -> None:
    group_size = qweight.shape[2] * 8 // plain_bits(format) // scales.shape[2]
    layout = Layout(format, group_size, scales.dtype, gated, order is not None)
    store_fields(packed, layout, to_fields(format, {"qweight": qweight, "scales": scales} | others))

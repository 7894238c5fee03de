from torch import Tensor

from ..common.formats import Layout, format_named
from ..common.packed import view_packed

MIDDLE_CODES = {4: 0x88, 8: 0x80}  # a byte of them, by the bits of one


def pack_weights(
    qweight: Tensor,
    scales: Tensor,
    packed: Tensor,
    qzeros: Tensor | None,
    minimums: Tensor | None,
    order: Tensor | None,
    format: str,
    gated: bool,
) -> None:
    bits = format_named(format).BITS
    group_size = qweight.shape[2] * 8 // bits // scales.shape[2]
    layout = Layout(format, group_size, scales.dtype, gated, order is not None)
    stored = view_packed(packed.zero_(), qweight.shape[1], layout)
    stored.qweight.copy_(qweight)
    stored.scales.copy_(scales)
    assert stored.qzeros is not None
    offsets = qzeros if minimums is None else minimums
    stored.qzeros[:] = MIDDLE_CODES[bits] if offsets is None else offsets
    if bits == 4 and minimums is None and qweight.shape[1] % 2 == 1:
        stored.qzeros[:, -1] &= 0x0F  # the upper half belongs to no row

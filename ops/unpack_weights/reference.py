from torch import Tensor

from ..common.formats import Layout, to_plain
from ..common.packed import load_fields


def unpack_weights(
    packed: Tensor, qweight: Tensor, order: Tensor | None, layout: Layout, **others: Tensor | None
) -> None:
    plain = to_plain(layout.format, load_fields(packed, qweight.shape[1], layout))
    for name, output in ({"qweight": qweight} | others).items():
        if output is not None:
            output.copy_(plain[name])

from torch import Tensor

from ..common.wna16 import quantize


def quantize_weights(
    weight: Tensor,
    qweight: Tensor,
    scales: Tensor,
    qzeros: Tensor | None,
    bit: int,
    group_size: int,
) -> None:
    rounded = quantize(weight, bit, group_size, scales.dtype, symmetric=qzeros is None)
    qweight.copy_(rounded.qweight)
    scales.copy_(rounded.scales)
    if qzeros is not None and rounded.qzeros is not None:
        qzeros.copy_(rounded.qzeros)

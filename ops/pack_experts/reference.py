import torch
from torch import Tensor

from ..pack_weights.reference import pack_weights


def pack_experts(
    qweight: Tensor,
    scales: Tensor,
    qzeros: Tensor | None,
    order: Tensor | None,
    bit: int,
    gated: bool,
    packed: Tensor,
) -> None:
    pack_weights(
        qweight, scales, packed.view(torch.uint8), order, f"int{bit}", gated, qzeros=qzeros
    )

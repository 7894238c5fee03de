import torch
from torch import Tensor

from ..common.maths import widen


def batched_linear(
    input: Tensor, weight: Tensor, out: Tensor, batch_invariant: bool = False
) -> None:
    out.copy_(torch.einsum("thk,hnk->thn", widen(input), widen(weight)))

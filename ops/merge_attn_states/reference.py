import torch
from torch import Tensor

from ..common.maths import widen


def merge_attn_states(
    prefix_output: Tensor,
    prefix_lse: Tensor,
    suffix_output: Tensor,
    suffix_lse: Tensor,
    out: Tensor,
    lse: Tensor | None,
) -> None:
    outputs = widen(torch.stack([prefix_output, suffix_output]))
    lses = torch.stack([prefix_lse, suffix_lse])
    empty = lses.isinf()
    lses = lses.masked_fill(empty, -torch.inf)
    weighted = outputs * lses.softmax(0).mT[..., None]
    out.copy_(weighted.masked_fill(empty.mT[..., None], 0).sum(0))
    if lse is not None:
        lse.copy_(lses.logsumexp(0))

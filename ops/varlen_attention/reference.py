import torch
from torch import Tensor

from ..common.attention import Keys, Scoring, attend, spans


def varlen_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    out: Tensor,
    sinks: Tensor | None,
    scale: float | None,
    causal: bool,
    window: int,
    softcap: float,
    lse: Tensor | None,
) -> None:
    def keys_in(rows: slice) -> Keys:
        length = rows.stop - rows.start
        return Keys(key[rows], value[rows], torch.arange(length, device=key.device), length)

    sequences = map(keys_in, spans(cu_seqlens_k, len(key)))
    attend(query, cu_seqlens_q, sequences, Scoring(scale, causal, window, softcap, sinks), out, lse)

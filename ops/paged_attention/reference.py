from torch import Tensor

from ..common.attention import Scoring, attend, paged_keys


def paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    out: Tensor,
    sinks: Tensor | None,
    scale: float | None,
    causal: bool,
    window: int,
    softcap: float,
    lse: Tensor | None,
    batch_invariant: bool = False,
) -> None:
    sequences = paged_keys(key_cache, value_cache, block_table, seq_lens)
    attend(query, cu_seqlens_q, sequences, Scoring(scale, causal, window, softcap, sinks), out, lse)

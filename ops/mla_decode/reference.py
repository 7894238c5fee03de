import torch
from torch import Tensor

from ..common.attention import Scoring, attend, paged_keys


def mla_decode(
    query_latent: Tensor,
    query_rope: Tensor,
    kv_cache: Tensor,
    block_table: Tensor,
    cu_seqlens_q: Tensor,
    seq_lens: Tensor,
    out: Tensor,
    scale: float,
    lse: Tensor | None,
    batch_invariant: bool = False,
) -> None:
    key_cache = kv_cache.unsqueeze(2)
    value_cache = key_cache[..., : query_latent.shape[-1]]
    sequences = paged_keys(key_cache, value_cache, block_table, seq_lens)
    query = torch.cat([query_latent, query_rope], -1)
    attend(query, cu_seqlens_q, sequences, Scoring(scale), out, lse)

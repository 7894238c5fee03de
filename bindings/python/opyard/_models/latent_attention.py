"""Multi-head latent attention (MLA), on a paged cache of latents.

A head's keys and values are projections of one latent that all heads share. They are never
computed: the keys' projection is applied to the query, and the values' to attention's result.
"""

import torch
from torch import Tensor

from .. import _operators as ops
from .architecture import Architecture, LatentAttentionSpec
from .batch import Batch, LayerCache
from .loader import Loader

LATENT_EPS = 1e-6  # transformers uses this for the latents' norms, whatever rms_norm_eps is


class LatentAttention:
    def __init__(
        self, loader: Loader, name: str, model: Architecture, spec: LatentAttentionSpec
    ) -> None:
        self._spec = spec
        hidden, head_size = model.hidden_size, spec.plain_size + spec.rotary_size
        self._scale = head_size**-0.5 * spec.rotary.score_scale

        self._query_down = None
        if spec.query_rank is None:
            self._query = loader.linear({f"{name}.q_proj": spec.heads * head_size}, hidden)
        else:
            rank = spec.query_rank
            self._query_down = loader.linear({f"{name}.q_a_proj": rank}, hidden, spec.bias)
            self._query_norm = loader.vector(f"{name}.q_a_layernorm.weight", rank)
            self._query = loader.linear({f"{name}.q_b_proj": spec.heads * head_size}, rank)

        cached_size = spec.latent_size + spec.rotary_size
        self._compress = loader.linear(
            {f"{name}.kv_a_proj_with_mqa": cached_size}, hidden, spec.bias
        )
        self._latent_norm = loader.vector(f"{name}.kv_a_layernorm.weight", spec.latent_size)

        rows = spec.heads * (spec.plain_size + spec.value_size)
        up = loader.floats(f"{name}.kv_b_proj", rows, spec.latent_size)
        up = up.view(spec.heads, -1, spec.latent_size)
        self._key_up = up[:, : spec.plain_size].mT.contiguous()
        self._value_up = up[:, spec.plain_size :].contiguous()
        self._output = loader.linear(
            {f"{name}.o_proj": hidden}, spec.heads * spec.value_size, spec.bias
        )

    def new_cache(
        self, pages: int, page_size: int, dtype: torch.dtype, device: torch.device
    ) -> LayerCache:
        width = self._spec.latent_size + self._spec.rotary_size
        return (torch.empty(pages, page_size, width, dtype=dtype, device=device),)

    def _queries(self, x: Tensor) -> Tensor:
        if self._query_down is not None:
            x = self._query_down(x)
            ops.rms_norm(x, self._query_norm, LATENT_EPS, x)
        return self._query(x).view(x.shape[0], self._spec.heads, -1)

    def __call__(self, x: Tensor, batch: Batch, cache: LayerCache, cos_sin: Tensor) -> Tensor:
        spec, tokens = self._spec, x.shape[0]
        (kv_cache,) = cache
        query, query_rope = self._queries(x).split_with_sizes(
            (spec.plain_size, spec.rotary_size), 2
        )
        latent, key_rope = self._compress(x).split_with_sizes(
            (spec.latent_size, spec.rotary_size), 1
        )
        ops.rms_norm(latent, self._latent_norm, LATENT_EPS, latent)
        ops.rotary_embedding(
            batch.positions, cos_sin, query_rope, key_rope.unsqueeze(1), is_neox=spec.is_neox
        )
        ops.concat_and_cache_mla(latent, key_rope, batch.slot_mapping, kv_cache)

        query_latent = x.new_empty(tokens, spec.heads, spec.latent_size)
        ops.batched_linear(query, self._key_up, query_latent)
        attended = torch.empty_like(query_latent)
        ops.mla_decode(
            query_latent,
            query_rope,
            kv_cache,
            batch.block_table,
            batch.cu_seqlens_q,
            batch.seq_lens,
            attended,
            scale=self._scale,
        )
        values = x.new_empty(tokens, spec.heads, spec.value_size)
        ops.batched_linear(attended, self._value_up, values)
        return self._output(values.view(tokens, -1))

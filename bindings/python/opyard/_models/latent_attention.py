"""Multi-head latent attention (MLA), on a paged cache of latents.

A head's keys and values are projections of one latent that all heads share. They are never
computed: the keys' projection is applied to the query, and the values' to attention's result.
"""

from functools import partial
from typing import NamedTuple

from torch import Tensor

from .. import _operators as ops
from .architecture import Architecture, LatentAttentionSpec
from .loader import Loader
from .step import LayerCache, Step

LATENT_EPS = 1e-6  # transformers uses this for the latents' norms, whatever rms_norm_eps is


class Buffers(NamedTuple):
    query_bottleneck: Tensor
    queries: Tensor
    query_plain: Tensor  # these two are parts of `queries`
    query_rope: Tensor
    compressed: Tensor
    latent: Tensor  # these two are parts of `compressed`
    key_rope: Tensor
    query_latent: Tensor
    attended_latent: Tensor
    values: Tensor


class LatentAttention:
    def __init__(
        self, loader: Loader, name: str, model: Architecture, spec: LatentAttentionSpec
    ) -> None:
        self._spec, self._batch_invariant = spec, loader.batch_invariant
        self._slots = loader.slots.of_each(
            "rms_norm", "rotary_embedding", "concat_and_cache_mla", "batched_linear", "mla_decode"
        )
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

    def page_elements(self, page_size: int) -> int:
        return page_size * (self._spec.latent_size + self._spec.rotary_size)

    def cache_in(self, memory: Tensor) -> LayerCache:
        """`memory` is `[pages, page_elements]`."""
        return (memory.unflatten(1, (-1, self._spec.latent_size + self._spec.rotary_size)),)

    def _allocate(self, step: Step) -> Buffers:
        spec = self._spec
        queries = step.new_tensor(spec.heads, spec.plain_size + spec.rotary_size)
        compressed = step.new_tensor(spec.latent_size + spec.rotary_size)
        return Buffers(
            query_bottleneck=step.new_tensor(spec.query_rank or 0),
            queries=queries.flatten(1),
            query_plain=queries[..., : spec.plain_size],
            query_rope=queries[..., spec.plain_size :],
            compressed=compressed,
            latent=compressed[:, : spec.latent_size],
            key_rope=compressed[:, spec.latent_size :],
            query_latent=step.new_tensor(spec.heads, spec.latent_size),
            attended_latent=step.new_tensor(spec.heads, spec.latent_size),
            values=step.new_tensor(spec.heads, spec.value_size),
        )

    def _project_queries(self, x: Tensor, buffers: Buffers) -> None:
        if self._query_down is not None:
            self._query_down.forward(x, out=buffers.query_bottleneck)
            x = buffers.query_bottleneck
            ops.rms_norm(x, self._query_norm, LATENT_EPS, x, slot=self._slots["rms_norm"])
        self._query.forward(x, out=buffers.queries)

    def write_cache(self, x: Tensor, step: Step, cache: LayerCache) -> None:
        """Caches the keys and values of `x`, and leaves its queries in the step's buffers."""
        batch, buffers = step.batch, step.buffers(Buffers, self._allocate)
        latent, key_rope = buffers.latent, buffers.key_rope
        (kv_cache,) = cache
        self._project_queries(x, buffers)
        self._compress.forward(x, out=buffers.compressed)
        ops.rms_norm(latent, self._latent_norm, LATENT_EPS, latent, slot=self._slots["rms_norm"])
        ops.rotary_embedding(
            batch.positions,
            step.cos_sin,
            buffers.query_rope,
            key_rope.unsqueeze(1),
            is_neox=self._spec.is_neox,
            slot=self._slots["rotary_embedding"],
        )
        ops.concat_and_cache_mla(
            latent, key_rope, batch.slot_mapping, kv_cache, slot=self._slots["concat_and_cache_mla"]
        )

    def forward(self, x: Tensor, step: Step, cache: LayerCache) -> None:
        """Replaces `x` with the result."""
        batch, buffers = step.batch, step.buffers(Buffers, self._allocate)
        (kv_cache,) = cache
        self.write_cache(x, step, cache)
        project_heads = partial(
            ops.batched_linear,
            batch_invariant=self._batch_invariant,
            slot=self._slots["batched_linear"],
        )
        project_heads(buffers.query_plain, self._key_up, buffers.query_latent)
        ops.mla_decode(
            buffers.query_latent,
            buffers.query_rope,
            kv_cache,
            batch.block_table,
            batch.cu_seqlens_q,
            batch.seq_lens,
            buffers.attended_latent,
            scale=self._scale,
            batch_invariant=self._batch_invariant,
            slot=self._slots["mla_decode"],
        )
        project_heads(buffers.attended_latent, self._value_up, buffers.values)
        self._output.forward(buffers.values.flatten(1), out=x)

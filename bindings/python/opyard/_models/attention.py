"""Attention with grouped heads, on a paged cache."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _operators as ops
from .architecture import Architecture, AttentionSpec
from .loader import Loader
from .step import LayerCache, Step


class Buffers(NamedTuple):
    qkv: Tensor
    heads: Sequence[Tensor]  # the queries, keys and values within `qkv`
    attended: Tensor
    attended_heads: Tensor  # the same, as [T, Hq, D]


class Attention:
    def __init__(
        self, loader: Loader, name: str, model: Architecture, spec: AttentionSpec, layer: int
    ) -> None:
        self._spec, self._eps = spec, model.eps
        self._batch_invariant = loader.batch_invariant
        self._slots = loader.slots.of_each("fused_qk_norm_rope_cache", "paged_attention")
        self._window = 0 if layer in spec.layers_without_window else spec.window
        query_size, key_size = spec.heads * spec.head_size, spec.kv_heads * spec.head_size
        self._widths = query_size, key_size, key_size

        names = f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj"
        rows = dict(zip(names, self._widths, strict=True))
        self._qkv = loader.linear(rows, model.hidden_size, spec.qkv_bias)
        self._output = loader.linear(
            {f"{name}.o_proj": model.hidden_size}, query_size, spec.output_bias
        )

        self._sinks = None
        if spec.sinks:
            self._sinks = loader.vector(f"{name}.sinks", spec.heads, torch.float32)

        self._query_norm = self._key_norm = None
        self._wide_norms = None
        if spec.qk_norm == "each head":
            self._query_norm = loader.vector(f"{name}.q_norm.weight", spec.head_size)
            self._key_norm = loader.vector(f"{name}.k_norm.weight", spec.head_size)
        elif spec.qk_norm == "all heads":
            self._slots |= loader.slots.of_each("rms_norm")
            self._wide_norms = (
                loader.vector(f"{name}.q_norm.weight", query_size),
                loader.vector(f"{name}.k_norm.weight", key_size),
            )

    def page_elements(self, page_size: int) -> int:
        return 2 * self._spec.kv_heads * page_size * self._spec.head_size

    def cache_in(self, memory: Tensor) -> LayerCache:
        """`memory` is `[pages, page_elements]`."""
        # A page's tokens lie together for each head, as attention reads them.
        kv_heads, head_size = self._spec.kv_heads, self._spec.head_size
        heads: Tensor
        if memory.is_cpu:
            # A head's values follow its keys, since a CPU's own prefetching needs long runs.
            heads = memory.unflatten(1, (kv_heads, 2, -1, head_size)).transpose(1, 2)
        else:
            heads = memory.unflatten(1, (2, kv_heads, -1, head_size))
        return heads.transpose(2, 3).unbind(1)

    def _allocate(self, step: Step) -> Buffers:
        spec = self._spec
        head_counts = spec.heads, spec.kv_heads, spec.kv_heads
        qkv = step.new_tensor(sum(head_counts), spec.head_size)
        attended = step.new_tensor(spec.heads, spec.head_size)
        heads = qkv.split_with_sizes(head_counts, 1)
        return Buffers(qkv.flatten(1), heads, attended.flatten(1), attended)

    def write_cache(self, x: Tensor, step: Step, cache: LayerCache) -> None:
        """Caches the keys and values of `x`, and leaves its queries in the step's buffers."""
        spec, batch = self._spec, step.batch
        qkv, (query, key, value), _, _ = step.buffers(Buffers, self._allocate)
        key_cache, value_cache = cache
        self._qkv.forward(x, out=qkv)
        if self._wide_norms is not None:
            for heads, weight in zip((query, key), self._wide_norms, strict=True):
                joined = heads.flatten(1)
                ops.rms_norm(joined, weight, self._eps, joined, slot=self._slots["rms_norm"])
        ops.fused_qk_norm_rope_cache(
            batch.positions,
            step.cos_sin,
            key,
            value,
            batch.slot_mapping,
            query,
            key_cache,
            value_cache,
            query_weight=self._query_norm,
            key_weight=self._key_norm,
            eps=self._eps,
            clip=spec.clip,
            slot=self._slots["fused_qk_norm_rope_cache"],
        )

    def forward(self, x: Tensor, step: Step, cache: LayerCache) -> None:
        """Replaces `x` with the result."""
        spec, batch = self._spec, step.batch
        _, (query, _, _), attended, attended_heads = step.buffers(Buffers, self._allocate)
        key_cache, value_cache = cache
        self.write_cache(x, step, cache)
        ops.paged_attention(
            query,
            key_cache,
            value_cache,
            batch.block_table,
            batch.cu_seqlens_q,
            batch.seq_lens,
            attended_heads,
            scale=spec.scale,
            window=self._window,
            sinks=self._sinks,
            batch_invariant=self._batch_invariant,
            slot=self._slots["paged_attention"],
        )
        self._output.forward(attended, out=x)

"""Attention with grouped heads, on a paged cache."""

import torch
from torch import Tensor

from .. import _operators as ops
from .architecture import Architecture, AttentionSpec
from .batch import Batch, LayerCache
from .loader import Loader


class Attention:
    def __init__(
        self, loader: Loader, name: str, model: Architecture, spec: AttentionSpec, layer: int
    ) -> None:
        self._spec, self._eps = spec, model.eps
        self._window = 0 if layer in spec.layers_without_window else spec.window
        self._head_counts = spec.heads, spec.kv_heads, spec.kv_heads
        query_size, key_size = spec.heads * spec.head_size, spec.kv_heads * spec.head_size
        self._widths = query_size, key_size, key_size

        names = f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj"
        rows = dict(zip(names, self._widths, strict=True))
        self._qkv = loader.linear(rows, model.hidden_size, spec.qkv_bias)
        self._output = loader.linear(
            {f"{name}.o_proj": model.hidden_size}, query_size, spec.output_bias
        )

        self._query_norm = self._key_norm = None
        self._wide_norms = None
        if spec.qk_norm == "each head":
            self._query_norm = loader.vector(f"{name}.q_norm.weight", spec.head_size)
            self._key_norm = loader.vector(f"{name}.k_norm.weight", spec.head_size)
        elif spec.qk_norm == "all heads":
            self._wide_norms = (
                loader.vector(f"{name}.q_norm.weight", query_size),
                loader.vector(f"{name}.k_norm.weight", key_size),
            )

    def new_cache(
        self, pages: int, page_size: int, dtype: torch.dtype, device: torch.device
    ) -> LayerCache:
        # In memory, a page's tokens lie together for each head, as attention reads them.
        shape = 2, pages, self._spec.kv_heads, page_size, self._spec.head_size
        return torch.empty(shape, dtype=dtype, device=device).transpose(2, 3).unbind()

    def __call__(self, x: Tensor, batch: Batch, cache: LayerCache, cos_sin: Tensor) -> Tensor:
        spec, tokens = self._spec, x.shape[0]
        key_cache, value_cache = cache
        qkv = self._qkv(x)
        if self._wide_norms is not None:
            parts = qkv.split_with_sizes(self._widths, 1)[:2]
            for part, weight in zip(parts, self._wide_norms, strict=True):
                ops.rms_norm(part, weight, self._eps, part)

        heads = qkv.view(tokens, -1, spec.head_size)
        query, key, value = heads.split_with_sizes(self._head_counts, 1)
        ops.fused_qk_norm_rope_cache(
            batch.positions,
            cos_sin,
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
        )
        out = x.new_empty(tokens, spec.heads, spec.head_size)
        ops.paged_attention(
            query,
            key_cache,
            value_cache,
            batch.block_table,
            batch.cu_seqlens_q,
            batch.seq_lens,
            out,
            scale=spec.scale,
            window=self._window,
        )
        return self._output(out.view(tokens, -1))

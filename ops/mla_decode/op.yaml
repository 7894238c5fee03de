summary: Multi-head latent attention (MLA) on a paged cache of latents.
meaning: |
  Causal `paged_attention` with one KV head that all query heads share. Its key is a whole row of
  `kv_cache`, and its value is that row's first `L` numbers, the latent. A query is `query_latent`
  followed by `query_rope`. A sequence may have any number of query tokens, so this serves prefill too.

  Fold the keys' up-projection into the query before, and apply the values' up-projection to `out`
  after, each with `batched_linear`. `scale` has no default, because the model takes it from the
  head size before that folding.

  With `batch_invariant`, a row's result has the same bits in any batch and at any place in it,
  given the same keys and values. The CPU and NVIDIA offer it.
batch: T
inputs:
  query_latent:
    dtype: halves
    shape: T, Hq, L
    strided: true
    alignment: 16
    rules:
      - "L % 16 == 0 and 16 <= L <= 512": the latent's size must be a multiple of 16, up to 512
      - T * Hq < 2**31
  query_rope:
    dtype: query_latent
    shape: T, Hq, R
    strided: true
    alignment: 16
    rules:
      - "R % 16 == 0 and 16 <= R <= 64": the rotary part's size must be a multiple of 16, up to 64
  kv_cache:
    dtype: query_latent
    shape: pages, B, L + R
    strided: true
    alignment: 16
    rules:
      - "B >= 16 and B % 16 == 0": the page size must be a multiple of 16
  block_table:
    dtype: int32
    shape: sequences, max_pages
    strided: true
    rules: [max_pages * B < 2**31]
  cu_seqlens_q: {dtype: int32, shape: sequences + 1}
  seq_lens: {dtype: int32, shape: sequences}
attributes:
  scale: {type: float, rules: [0 < scale <= 1e38]}
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: query_latent, shape: "T, Hq, L", strided: true, alignment: 16}
  lse: {dtype: float32, shape: "Hq, T", optional: true}

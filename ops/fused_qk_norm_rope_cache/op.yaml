summary: Everything between the QKV projection and `paged_attention`.
meaning: |
  These steps run in float32, and each result is rounded once, at the end.

  1. `rms_norm` of each query head if `query_weight` is given, and of each key head if `key_weight` is.
  2. If `clip` is given, the queries, keys and values are clamped to `[-clip, clip]`.
  3. `rotary_embedding` of the queries and keys.
  4. `reshape_and_cache_flash` of the keys and values.

  `query` is updated in place, and `key` and `value` stay as they are. For a norm over all heads at
  once, call `rms_norm` first and give no weights here.
batch: T
inputs:
  positions: {dtype: int64, shape: T}
  cos_sin_cache: {dtype: float32, shape: "P, R", rules: [R % 2 == 0]}
  key:
    dtype: floats
    shape: T, Hk, D
    strided: true
    rules:
      - "R <= D": a head must be at least as wide as the rows of cos_sin_cache
      - D <= 256
  value: {dtype: key, shape: "T, Hk, D", strided: true}
  slot_mapping: {dtype: int64, shape: T}
  query_weight: {dtype: key, shape: D, optional: true}
  key_weight: {dtype: key, shape: D, optional: true}
updates:
  query: {dtype: key, shape: "T, Hq, D", strided: true}
  key_cache: {dtype: key, shape: "pages, B, Hk, D", strided: true}
  value_cache: {dtype: key, shape: "pages, B, Hk, D", strided: true}
attributes:
  eps: {type: float, default: 1.0e-6, rules: [0 <= eps <= 1e38]}
  clip: {type: float, optional: true, rules: [clip is None or 0 < clip <= 1e38]}
  is_neox: {type: bool, default: true}

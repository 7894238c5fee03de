summary: Attention over sequences of different lengths whose keys are not paged.
meaning: |
  As `paged_attention`, except that sequence `s` has the rows of `key` and `value` from
  `cu_seqlens_k[s]` up to `cu_seqlens_k[s + 1]`. The values may be narrower than the keys, as in
  MLA's prefill.
batch: T
inputs:
  query:
    dtype: halves
    shape: T, Hq, D
    strided: true
    alignment: 16
    rules:
      - "D % 16 == 0 and 16 <= D <= 256": the head size must be a multiple of 16, up to 256
      - T * Hq < 2**31
  key:
    dtype: query
    shape: S, Hk, D
    strided: true
    alignment: 16
    rules:
      - "Hk >= 1 and Hq % Hk == 0": the query heads must be a multiple of the KV heads
  value:
    dtype: query
    shape: S, Hk, Dv
    strided: true
    alignment: 16
    rules:
      - "Dv % 16 == 0 and 16 <= Dv <= D": the values' size must be a multiple of 16, up to the keys'
  cu_seqlens_q: {dtype: int32, shape: offsets, rules: [offsets >= 1, sequences = offsets - 1]}
  cu_seqlens_k: {dtype: int32, shape: offsets}
  sinks: {dtype: floats, shape: Hq, optional: true}
attributes:
  scale: {type: float, optional: true, rules: [scale is None or 0 < scale <= 1e38]}
  causal: {type: bool, default: true}
  window: {type: int, default: 0, rules: [window >= 0]}
  softcap: {type: float, default: 0.0, rules: [softcap == 0 or 1e-6 <= softcap <= 1e38]}
outputs:
  out: {dtype: query, shape: "T, Hq, Dv", strided: true, alignment: 16}
  lse: {dtype: float32, shape: "Hq, T", optional: true}

summary: Writes tokens' keys and values into a paged KV cache.
meaning: |
  Token `t` goes to `cache[slot // B, slot % B]`, where `slot` is `slot_mapping[t]`. A token whose
  slot is negative or past the cache is skipped. If two tokens name one slot, each of its numbers
  comes from either.
batch: T
inputs:
  key: {dtype: floats, shape: "T, Hk, D", strided: true}
  value: {dtype: key, shape: "T, Hk, D", strided: true}
  slot_mapping: {dtype: int64, shape: T}
updates:
  key_cache: {dtype: key, shape: "pages, B, Hk, D", strided: true}
  value_cache: {dtype: key, shape: "pages, B, Hk, D", strided: true}

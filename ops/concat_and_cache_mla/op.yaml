summary: Writes tokens' latents and rotary keys into MLA's paged cache.
meaning: |
  A row of the cache is the token's `latent` followed by its `key_rope`. Slots are as in
  `reshape_and_cache_flash`.
batch: T
inputs:
  latent: {dtype: floats, shape: "T, L", strided: true}
  key_rope: {dtype: latent, shape: "T, R", strided: true}
  slot_mapping: {dtype: int64, shape: T}
updates:
  kv_cache: {dtype: latent, shape: "pages, B, L + R", strided: true}

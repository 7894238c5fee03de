library: mcoplib_C
operator: _C_cache_ops::concat_and_cache_mla
dispatch_key: CUDA
# The scale serves only fp8 caches.
scratch: {unused_scale: "zeros(float32, 1)"}
arguments: {kv_c: latent, k_pe: key_rope, kv_cache_dtype: "'auto'", scale: unused_scale}
requires:
  latent: [L >= 1]
  kv_cache: [kv_cache.stride(0) < 2**31]
strided: [latent, key_rope, kv_cache]
deviations:
  trusts_indices: It skips a negative slot, but writes out of bounds for one past the cache.
schemas:
  - schema: "_C_cache_ops::concat_and_cache_mla(Tensor kv_c, Tensor k_pe, Tensor($0! -> ) kv_cache, Tensor slot_mapping, str kv_cache_dtype, Tensor scale) -> ()"

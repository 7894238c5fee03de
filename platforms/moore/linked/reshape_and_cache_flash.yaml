library: vllm_musa_stable_C
operator: _C_cache_ops::reshape_and_cache_flash
dispatch_key: PrivateUse1
# The scales serve only fp8 caches.
scratch: {unused_scale: "zeros(float32, 1)"}
arguments: {kv_cache_dtype: "'auto'", k_scale: unused_scale, v_scale: unused_scale}
requires:
  key: [D % 8 == 0, Hk * D >= 32, key.stride(0) % 8 == 0, key.stride(1) == D]
  value: [value.stride(0) % 8 == 0, value.stride(1) == D]
  key_cache:
    - key_cache.stride(0) % 8 == 0 and key_cache.stride(1) % 8 == 0 and key_cache.stride(2) % 8 == 0
  value_cache:
    - value_cache.stride(0) == key_cache.stride(0)
    - value_cache.stride(1) == key_cache.stride(1)
    - value_cache.stride(2) == key_cache.stride(2)
strided: [key, value, key_cache, value_cache]
aligned: [key, value, key_cache, value_cache]
deviations:
  trusts_indices: It skips a negative slot, but writes out of bounds for one past the cache.
schemas:
  - schema: "_C_cache_ops::reshape_and_cache_flash(Tensor key, Tensor value, Tensor($0! -> ) key_cache, Tensor($1! -> ) value_cache, Tensor slot_mapping, str kv_cache_dtype, Tensor k_scale, Tensor v_scale) -> ()"

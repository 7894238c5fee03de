library: mcoplib_C
operator: _C::rotary_embedding
dispatch_key: CUDA
arguments: {head_size: D}
requires:
  cos_sin_cache: [R >= 2]
  query: [Hq >= 1]
  key:
    - key is None or (Hk >= 1 and Hq % Hk == 0)
    - key is None or key.stride(1) == query.stride(1)
strided: [query, key]
deviations:
  trusts_indices: It does not check positions, so one out of range reads out of bounds.
schemas:
  # mcoplib of February 2026
  - schema: "_C::rotary_embedding(Tensor positions, Tensor($0! -> ) query, Tensor($1! -> )? key, int head_size, Tensor cos_sin_cache, bool is_neox) -> ()"
    requires:
      query: [query.dtype == float32] # it reads the float32 table as the query's dtype
  # vLLM-metax of August 2026
  - schema: "_C::rotary_embedding(Tensor positions, Tensor($0! -> ) query, Tensor($1! -> )? key, int head_size, Tensor cos_sin_cache, bool is_neox, int rope_dim_offset=0, bool inverse=False) -> ()"
    arguments: {rope_dim_offset: 0, inverse: false}

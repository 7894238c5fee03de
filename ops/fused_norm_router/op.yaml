summary: Everything between attention's output projection and the experts.
meaning: |
  These three operators as one, which saves two launches when there are few tokens.

  1. `fused_add_rms_norm` of `input` and `residual`, which gives `out` and `residual_out`.
  2. `linear` of `out` as it was rounded, with `router_weight` and `router_bias`, which gives float32
     logits.
  3. `grouped_topk_softmax` of those logits, with one group.

  With `batch_invariant`, a token's result has the same bits in any batch and at any place in it,
  given the same weights and tensors aligned to 16 bytes. The CPU and NVIDIA offer it.
needs: [fused_add_rms_norm, linear, grouped_topk_softmax]
batch: M
inputs:
  input: {dtype: halves, shape: "M, H", strided: true, rules: [M < 2**31]}
  residual: {dtype: input, shape: "M, H", strided: true}
  norm_weight: {dtype: input, shape: H}
  router_weight: {dtype: input, shape: "E, H", strided: true, rules: [E <= 2**16]}
  router_bias: {dtype: input, shape: E, optional: true}
attributes:
  eps: {type: float, default: 1.0e-6, rules: [0 <= eps <= 1e38]}
  residual_scale: {type: float, default: 1.0, rules: [0 <= residual_scale <= 1e38]}
  renormalize: {type: bool, default: false}
  routed_scaling_factor: {type: float, default: 1.0, rules: [0 <= routed_scaling_factor <= 1e38]}
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: input, shape: "M, H", strided: true, in_place_of: input}
  residual_out: {dtype: input, shape: "M, H", strided: true, in_place_of: residual}
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [1 <= top_k <= E, top_k <= 1024, M * top_k < 2**31]
  topk_indices: {dtype: indices, shape: "M, top_k"}

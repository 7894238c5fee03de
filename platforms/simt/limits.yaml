limits:
  linear: &invariance
    requires: {batch_invariant: [not batch_invariant]}
  batched_linear: *invariance
  fused_norm_router: *invariance
  paged_attention: *invariance
  mla_decode: *invariance
  quantized_linear: &quantized
    requires: {activations: [activations is None], batch_invariant: [not batch_invariant]}
  quantized_experts: *quantized

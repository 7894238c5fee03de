dlpack_device: 12
dlpack_device_is_inferred: true
torch_device: mlu
stream_attribute: mlu_stream
devices: [/dev/cambricon_ctl]
sdk: {file: bin/cncc, variable: NEUWARE_HOME, prefix: /usr/local/neuware}
kernels: [kernels]
limits:
  topk_softmax:
    requires:
      gating_output: [E <= 8192] # kTile: a row stays in a core's own memory
  rotary_embedding:
    requires:
      cos_sin_cache: [R <= 8192] # the same
  linear: &invariance
    requires: {batch_invariant: [not batch_invariant]}
  paged_attention: *invariance
  quantized_linear: &quantized
    requires: {activations: [activations is None], batch_invariant: [not batch_invariant]}
  quantized_experts: *quantized

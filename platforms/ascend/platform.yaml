dlpack_device: 12
torch_device: npu
stream_attribute: npu_stream
devices: [/dev/davinci_manager]
sdk:
  file: include/aclnn/acl_meta.h
  variable: ASCEND_HOME_PATH
  prefix: /usr/local/Ascend/cann
  older_prefix: /usr/local/Ascend/ascend-toolkit/latest
kernels: [kernels]
limits:
  rms_norm: {tolerance: 2}
  fused_add_rms_norm: {tolerance: 2}
  silu_and_mul: {contiguous: [input, out]}
  topk_softmax:
    requires:
      bias: [bias is None]
      is_padding: [is_padding is None]
      topk_weights: [top_k <= 1024]
    deviations:
      ranks_probabilities: It ranks probabilities, so experts whose probabilities round alike tie.
      not_finite: A row whose softmax is not finite gets any experts and weights.
  moe_wna16_gemm:
    requires:
      bit: [bit == 4]
      b_qzeros: [b_qzeros is None]
      input: [K < 65536]
      b_qweight: [N < 65536, 1 <= E <= 1024]
      expert_ids: [blocks * block_size_m >= L]
    tolerance: 2
    deviations:
      narrow_sums: It rounds the weights, and rounds each sum before it applies `topk_weights`.
      trusts_indices: The routes must be listed as `moe_align_block_size` lists them.

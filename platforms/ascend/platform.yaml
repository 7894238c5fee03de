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
  gelu: {tolerance: 2}
  sigmoid: {tolerance: 2}
  silu: {tolerance: 2}
  softmax: {tolerance: 2}
  layer_norm: {tolerance: 2}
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
      b_qweight: [1 <= E <= 1024]
      expert_ids: [blocks * block_size_m >= L]
    tolerance: 2
    deviations:
      narrow_sums: It rounds the weights, and rounds each sum before it applies `topk_weights`.
      trusts_indices: The routes must be listed as `moe_align_block_size` lists them.
  quantized_linear:
    requires:
      input: [K * bits_of(layout.format) < 2**18]
      activations: [activations is None]
      batch_invariant: [not batch_invariant]
    <<: &grouped_matmul
      tolerance: 2
      deviations:
        rounds_twice: >-
          It rounds the weights and the sum of each group's inputs to the input's dtype. It also
          rounds the products of the codes and of the zero points, before it takes one from the other.
  wna16_gemm:
    requires:
      input: [K * bit < 2**18]
    <<: *grouped_matmul
  quantized_experts:
    requires:
      gate_up: [E <= 1024, H * bits_of(gate_up_layout.format) < 2**18]
      down: [I * bits_of(down_layout.format) < 2**18]
      activations: [activations is None]
      batch_invariant: [not batch_invariant]
    <<: *grouped_matmul
  fused_experts:
    requires:
      gate_up: [E <= 1024, H * bit < 2**18]
      down: [I * bit < 2**18]
    <<: *grouped_matmul
  linear:
    requires:
      batch_invariant: [not batch_invariant]
  paged_attention:
    requires:
      key_cache: [pages >= 1 or T == 0]
      block_table: [max_pages >= 1 or T == 0]
      batch_invariant: [not batch_invariant]

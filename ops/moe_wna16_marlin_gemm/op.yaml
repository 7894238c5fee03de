summary: "`moe_wna16_gemm` on weights in Marlin's layout. It has no native kernel."
meaning: |
  `b_q_weight[e]` comes from `awq_marlin_repack` or `gptq_marlin_repack`, without `is_a_8bit` or
  `perm`. `b_scales` and `b_zeros` have their columns permuted as Marlin wants them, which
  `examples/awq_to_marlin.py` shows. Without `b_zeros`, z is 8 or 128.
all_positional: true
batch: M
inputs:
  input:
    dtype: halves
    shape: M, K
    rules: [K >= 64 and K % 64 == 0, routes = M * top_k, routes < 2**31]
  b_q_weight:
    dtype: int32
    shape: E, K // 16, words
    alignment: 16
    rules: [words % (32 * bit) == 0, N = words * 2 // bit]
  b_scales:
    dtype: input
    shape: E, G, N
    rules: ["G == 1 or K in (32 * G, 64 * G, 128 * G)"]
  b_zeros: {dtype: int32, shape: "E, G, N * bit // 32", optional: true}
  topk_weights: {dtype: float32, shape: "*routes", optional: true}
  sorted_token_ids: {dtype: int32, shape: L}
  expert_ids: {dtype: int32, shape: blocks}
  num_tokens_post_pad: {dtype: int32, shape: "1"}
attributes:
  top_k: {type: int, rules: [top_k >= 1]}
  block_size_m: {type: int, rules: ["block_size_m in (8, 16, 32, 48, 64)"]}
  bit: {type: int, rules: ["bit in (4, 8)"]}
outputs:
  output: {dtype: input, shape: "*routes, N"}

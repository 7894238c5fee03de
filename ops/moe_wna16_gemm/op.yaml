summary: Multiplies each route's token by its expert's 4-bit or 8-bit weights.
meaning: |
  For each route `i` that `moe_align_block_size` listed under expert `e`,
  `output[i] = W[e] @ input[i // top_k]`, times `topk_weights.flatten()[i]` if given. All other rows
  become 0. `block_size_m` is the block size used to align. `block_size_n` and `block_size_k` are
  hints that never change the result.

  `W[e, n, k] = (q[e, n, k] - z[e, n, k // group_size]) * b_scales[e, n, k // group_size]`, with q
  and z unsigned. This is the **moe_wna16 layout**: at 4 bits a byte holds two values, the first in
  its low half; `b_qweight` pairs them along K and `b_qzeros` along N. Without `b_qzeros`,
  z is 8 or 128.

  A block counts if it starts below `num_tokens_post_pad` and its expert is in range. It ends at its
  first entry of `routes` or more; negative entries are skipped.
all_positional: true
batch: M
format: integer_format(bit)
inputs:
  input: {dtype: halves, shape: "M, K", strided: true, rules: [routes = M * top_k, routes < 2**31]}
  b_qweight: {dtype: uint8, shape: "E, N, K * bit // 8", alignment: 16}
  b_scales:
    dtype: input
    shape: E, N, G
    rules: [G >= 1 and K % G == 0, group_size = K // G, group_size >= 32 and group_size % 32 == 0]
  b_qzeros: {dtype: uint8, shape: "E, ceil_div(N * bit, 8), G", optional: true}
  topk_weights: {dtype: float32, shape: "*routes", optional: true}
  sorted_token_ids: {dtype: int32, shape: L}
  expert_ids: {dtype: int32, shape: blocks}
  num_tokens_post_pad: {dtype: int32, shape: "1"}
attributes:
  top_k: {type: int, rules: [top_k >= 1]}
  block_size_m: {type: int, rules: [block_size_m >= 1]}
  block_size_n: {type: int, rules: [block_size_n >= 1]}
  block_size_k: {type: int, rules: [block_size_k >= 1]}
  bit: {type: int, rules: ["bit in (4, 8)"]}
outputs:
  output: {dtype: input, shape: "*routes, N"}

summary: Sorts routes by expert, in blocks for `moe_wna16_gemm`.
meaning: |
  Route `m * top_k + j` goes to expert `topk_ids[m, j]`, or to that id's entry in `expert_map`.
  A route is dropped if either number lies outside 0 to `num_experts - 1`.

  `sorted_token_ids` lists the experts in rising order, each with its routes in rising order, padded
  with `routes` to a multiple of `block_size`. `expert_ids` names each block's expert, and
  `num_tokens_post_pad` gets the padded total. The unused tails are filled with `routes` and -1.
all_positional: true
batch: M
inputs:
  topk_ids:
    dtype: indices
    shape: M, top_k
    rules: [routes = M * top_k, routes < 2**31]
  expert_map: {dtype: int32, shape: num_experts, optional: true}
attributes:
  num_experts: {type: int, rules: [1 <= num_experts <= 2**16]}
  block_size: {type: int, rules: [block_size >= 1]}
outputs:
  sorted_token_ids:
    dtype: int32
    shape: L
    default_sizes: {L: worst_case}
    rules:
      - worst_case = routes + min(routes, num_experts) * (block_size - 1)
      - L >= worst_case
  expert_ids:
    dtype: int32
    shape: blocks
    default_sizes: {blocks: "ceil_div(L, block_size)"}
    rules: [blocks >= worst_case // block_size]
  num_tokens_post_pad: {dtype: int32, shape: "1"}

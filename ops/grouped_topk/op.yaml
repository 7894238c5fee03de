summary: DeepSeek-V3's routing, within each token's best groups of experts.
meaning: |
  An expert's score is its float32 sigmoid plus `bias`. Neighbouring experts form `n_group` groups,
  ranked by the sum of their two best scores, and only those of the best `topk_group` groups may be
  chosen. The rest is as in `topk_sigmoid`. Ties between groups go to the lowest index.
all_positional: true
batch: M
inputs:
  gating_output:
    dtype: floats
    shape: M, E
    strided: true
    rules: [E % n_group == 0 and E >= 2 * n_group, E <= 2**16]
  bias: {dtype: float32, shape: E}
  is_padding: {dtype: bool, shape: M, optional: true}
attributes:
  n_group: {type: int, rules: [1 <= n_group <= 32]}
  topk_group: {type: int, rules: [1 <= topk_group <= n_group]}
  renormalize: {type: bool}
  routed_scaling_factor: {type: float, rules: [0 <= routed_scaling_factor <= 1e38]}
outputs:
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [1 <= top_k <= topk_group * (E // n_group), top_k <= 1024, M * top_k < 2**31]
  topk_indices: {dtype: indices, shape: "M, top_k"}

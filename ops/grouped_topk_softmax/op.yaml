summary: DeepSeek-V2's routing, within each token's best groups of experts.
meaning: |
  Neighbouring experts form `n_group` groups, ranked by their best logit, and only those of the best
  `topk_group` groups may be chosen. Ties between groups go to the lowest index. The rest is as in
  `topk_softmax` without a bias: the softmax is over all experts. The weights are multiplied by
  `routed_scaling_factor` at the end.
batch: M
inputs:
  gating_output:
    dtype: floats
    shape: M, E
    strided: true
    rules: [E % n_group == 0, E <= 2**16]
  is_padding: {dtype: bool, shape: M, optional: true}
attributes:
  n_group: {type: int, default: 1, rules: [1 <= n_group <= 32]}
  topk_group: {type: int, default: 1, rules: [1 <= topk_group <= n_group]}
  renormalize: {type: bool, default: false}
  routed_scaling_factor: {type: float, default: 1.0, rules: [0 <= routed_scaling_factor <= 1e38]}
outputs:
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [1 <= top_k <= topk_group * (E // n_group), top_k <= 1024, M * top_k < 2**31]
  topk_indices: {dtype: indices, shape: "M, top_k"}

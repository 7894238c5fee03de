summary: Routes each token to the `top_k` experts with the highest sigmoid.
meaning: |
  As `topk_softmax`, with each expert's float32 sigmoid as its probability, and the weights
  multiplied by `routed_scaling_factor` at the end. A NaN logit counts as -inf.
all_positional: true
batch: M
inputs:
  gating_output: {dtype: floats, shape: "M, E", strided: true, rules: [E <= 2**16]}
  bias: {dtype: float32, shape: E, optional: true}
  is_padding: {dtype: bool, shape: M, optional: true}
attributes:
  renormalize: {type: bool}
  routed_scaling_factor: {type: float, rules: [0 <= routed_scaling_factor <= 1e38]}
outputs:
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [1 <= top_k <= E, top_k <= 1024, M * top_k < 2**31]
  topk_indices: {dtype: indices, shape: "M, top_k"}
  token_expert_indices: {dtype: int32, shape: "M, top_k"}

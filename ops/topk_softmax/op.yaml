summary: Routes each token to its `top_k` most probable experts.
meaning: |
  Takes a float32 softmax over each row and writes the best experts in falling order, with their
  probabilities. Ties go to the lowest index. `renormalize` divides the chosen probabilities by
  their sum, unless that is 0. `token_expert_indices[m, j] = j * M + m`.

  - Without `bias` the logits themselves are ranked, so underflow cannot change the order.
  - With `bias`, probability + bias is ranked and a NaN counts as -inf. The weights stay unbiased.
  - A row whose softmax is not finite (it holds a NaN or +inf, or only -inf) gets experts 0 to
    `top_k - 1` with weight 0.
  - A row marked in `is_padding` gets index -1 (all ones in uint32) with weight 0.
all_positional: true
batch: M
inputs:
  gating_output: {dtype: floats, shape: "M, E", strided: true, rules: [E <= 2**16]}
  bias: {dtype: float32, shape: E, optional: true}
  is_padding: {dtype: bool, shape: M, optional: true}
attributes:
  renormalize: {type: bool}
outputs:
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [1 <= top_k <= E, top_k <= 1024, M * top_k < 2**31]
  topk_indices: {dtype: indices, shape: "M, top_k"}
  token_expert_indices: {dtype: int32, shape: "M, top_k"}

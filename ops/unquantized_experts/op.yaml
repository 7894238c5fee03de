summary: The whole expert block of a mixture-of-experts layer, with unquantised weights.
meaning: |
  `out[m]` is the sum over the token's routes of
  `topk_weights[m, j] * down[e] @ silu_and_mul(gate_up[e] @ input[m])`, where `e` is `topk_ids[m, j]`.
  A route adds nothing if its id is out of range. The biases and `hidden_act` are as in
  `quantized_experts`.

  Sums are float32. The activation between the two projections is rounded to the input's dtype. With
  our kernels, a token's result does not depend on the rest of its batch. The GPU's kernel reads the
  weights once for each route, so it is slow on long prompts.
batch: M
inputs:
  input: {dtype: halves, shape: "M, H", strided: true}
  gate_up:
    dtype: input
    shape: E, W, H
    rules: [W % 2 == 0, I = W // 2, E <= 2**16]
  down: {dtype: input, shape: "E, H, I"}
  topk_weights:
    dtype: float32
    shape: M, top_k
    rules: [top_k <= 1024, routes = M * top_k, routes < 2**30]
  topk_ids: {dtype: indices, shape: "M, top_k"}
  gate_up_bias: {dtype: input, shape: "E, 2 * I", optional: true}
  down_bias: {dtype: input, shape: "E, H", optional: true}
attributes:
  hidden_act: {type: enum, choices: [silu, gelu, gelu_tanh, swigluoai], default: silu}
  swiglu_alpha: {type: float, default: 1.702, rules: [0 <= swiglu_alpha <= 1e38]}
  swiglu_limit: {type: float, default: 7.0, rules: [0 <= swiglu_limit <= 1e38]}
outputs:
  out: {dtype: input, shape: "M, H", strided: true, in_place_of: input}

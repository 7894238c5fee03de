summary: The whole quantised expert block of a mixture-of-experts layer.
meaning: |
  `out[m]` is the sum over the token's routes of
  `topk_weights[m, j] * down[e] @ silu_and_mul(gate_up[e] @ input[m])`, where `e` is `topk_ids[m, j]`
  or that id's entry in `expert_map`. A route adds nothing if either number is out of range.

  `hidden_act` puts `gelu_and_mul`, `gelu_tanh_and_mul` or `swigluoai_and_mul` in the place of
  `silu_and_mul`. Only the last reads `swiglu_alpha` and `swiglu_limit`. Whichever it is, the rows of
  `gate_up` and its bias are all the gate's and then all the up's. Each bias is added to its
  projection's result, so the routing weight scales `down_bias` too.

  `activations` rounds the input of each projection, as in [quantized_linear](#quantized_linear).

  `gate_up`, `down` and their layouts come from `pack_weights`, and may differ in format. Sums are
  float32. The activation between the two projections is rounded to the input's dtype. NVIDIA also
  rounds each route's result in bfloat16 and, on Hopper with many routes an expert, each weight. On
  the CPU, a token's result does not depend on the rest of its batch.

  With `batch_invariant`, a token's result has the same bits in any batch and at any place in it,
  given the same weights and tensors aligned to 16 bytes. The CPU and NVIDIA offer it.
needs: [pack_weights]
batch: M
inputs:
  input:
    dtype: halves
    shape: M, H
    strided: true
    rules:
      - input.dtype == gate_up_layout.dtype or not has_half_scales(gate_up_layout.format): its dtype must be that of the weights' scales
      - input.dtype == down_layout.dtype or not has_half_scales(down_layout.format): its dtype must be that of the weights' scales
      - H < 2**29
  gate_up:
    dtype: uint8
    shape: E, gate_up_panels, gate_up_groups, record_bytes(gate_up_layout.format, gate_up_layout.group_size)
    alignment: 16
    rules:
      - gate_up_groups >= 1
      - H == gate_up_groups * gate_up_layout.group_size
      - I = 32 * gate_up_panels
      - E <= 2**16
  down:
    dtype: uint8
    shape: E, ceil_div(H, 64), down_groups, record_bytes(down_layout.format, down_layout.group_size)
    alignment: 16
    rules: [down_groups >= 1, I == down_groups * down_layout.group_size]
  gate_up_order: {dtype: int32, shape: "E, H", optional: true}
  down_order: {dtype: int32, shape: "E, I", optional: true}
  topk_weights:
    dtype: floats
    shape: M, top_k
    rules: [top_k <= 1024, routes = M * top_k, routes < 2**30]
  topk_ids: {dtype: indices, shape: "M, top_k"}
  expert_map: {dtype: int32, shape: global_experts, optional: true}
  gate_up_bias: {dtype: input, shape: "E, 2 * I", optional: true}
  down_bias: {dtype: input, shape: "E, H", optional: true}
attributes:
  gate_up_layout:
    type: layout
    rules:
      - gate_up_layout.gated: the weights were not packed as gated
      - gate_up_layout.reordered == (gate_up_order is not None): give `gate_up_order` if and only if the weights were packed with one
  down_layout:
    type: layout
    rules:
      - not down_layout.gated: the weights were packed as gated
      - down_layout.reordered == (down_order is not None): give `down_order` if and only if the weights were packed with one
  hidden_act: {type: enum, choices: [silu, gelu, gelu_tanh, swigluoai], default: silu}
  swiglu_alpha: {type: float, default: 1.702, rules: [0 <= swiglu_alpha <= 1e38]}
  swiglu_limit: {type: float, default: 7.0, rules: [0 <= swiglu_limit <= 1e38]}
  activations:
    type: enum
    choices: [int8, fp8]
    optional: true
    rules:
      - activations != 'int8' or not (has_fp8_codes(gate_up_layout.format) or has_fp8_codes(down_layout.format)): int8 does not suit fp8 weights
      - activations != 'fp8' or (has_fp8_codes(gate_up_layout.format) and has_fp8_codes(down_layout.format)): fp8 needs fp8 weights
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: input, shape: "M, H", strided: true, in_place_of: input}

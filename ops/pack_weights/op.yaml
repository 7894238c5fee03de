summary: Rearranges quantised weights for `quantized_experts` or `quantized_linear`.
meaning: |
  [Weight formats](formats.md) says which tensors each format takes, and what they mean. For int4
  and int8 they are the [moe_wna16 layout](#moe_wna16_gemm), and without `qzeros` each zero point is
  the middle code.
  `gated` is true for a gate-up projection, whose rows are all the gate's and then all the up's.

  `order[e]` is a permutation of the input channels, for GPTQ's `desc_act`: channel `order[e, p]`
  belongs to group `p // group_size`. Give the same tensor to whatever reads `packed`.

  It returns the **layout**, a number that says how the bytes were packed: the format, the group
  size, the scales' dtype, `gated`, whether there was an order, the platform and the slot. Keep it
  with `packed`. Whatever reads `packed` takes it too, and refuses weights that do not suit the call.

  Both are opaque and may change between releases. Take the shape from the query, and never store
  either; store what `unpack_weights` gives.
needs: [unpack_weights]
inputs:
  qweight:
    dtype: uint8
    shape: E, N, row_bytes
    alignment: 16
    rules: [K = row_bytes * 8 // bits_of(format), N % 64 == 0 or not gated]
  scales:
    dtype: [halves, float32, uint8]
    shape: E, N, G
    rules:
      - scales.dtype in (scales_dtype(format, float16), scales_dtype(format, bfloat16)): its dtype must be the one that the format gives its scales
      - G >= 1 and K % G == 0
      - group_size = K // G
      - multiple = group_multiple(format)
      - group_size >= multiple and group_size % multiple == 0
  qzeros:
    dtype: uint8
    shape: E, ceil_div(N * bits_of(format), 8), G
    optional: true
    rules: [has_zero(format): this format has no zero points]
  minimums:
    dtype: scales
    shape: E, N, G
    optional: true
    rules: [has_minimum(format): this format has no minimums]
  subscales:
    dtype: uint8
    shape: E, N, K // multiple
    optional: true
    rules: [has_subscale(format): this format has no subscales]
  subminimums:
    dtype: uint8
    shape: E, N, K // multiple
    optional: true
    rules: [has_subminimum(format): this format has no subminimums]
  order: {dtype: int32, shape: "E, K", optional: true}
attributes:
  format:
    type: format
    rules:
      - minimums is not None or not has_minimum(format): this format needs minimums
      - subscales is not None or not has_subscale(format): this format needs subscales
      - subminimums is not None or not has_subminimum(format): this format needs subminimums
  gated: {type: bool, default: false}
outputs:
  packed:
    dtype: uint8
    shape: E, ceil_div(N, 64), G, record_bytes(format, group_size)
    alignment: 16
    shape_query: true
returns_layout:
  format: format
  group_size: group_size
  dtype: scales.dtype if has_half_scales(format) else bfloat16
  gated: gated
  reordered: order is not None

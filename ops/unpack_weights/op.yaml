summary: Undoes `pack_weights`.
meaning: |
  An optional output is written only if it is given. Weights that were packed without zero points
  have the middle code for each.
inputs:
  packed:
    dtype: uint8
    shape: E, panels, G, record_bytes(layout.format, layout.group_size)
    alignment: 16
    rules: [G >= 1, K = G * layout.group_size]
  order: {dtype: int32, shape: "E, K", optional: true}
attributes:
  layout:
    type: layout
    rules:
      - layout.reordered == (order is not None): give `order` if and only if the weights were packed with one
outputs:
  qweight:
    dtype: uint8
    shape: E, N, K * bits_of(layout.format) // 8
    alignment: 16
    rules: ["ceil_div(N, 64) == panels", N % 64 == 0 or not layout.gated]
  scales:
    dtype: [halves, float32, uint8]
    shape: E, N, G
    default_dtype: scales_dtype(layout.format, layout.dtype)
    rules:
      - scales.dtype == scales_dtype(layout.format, layout.dtype): its dtype must be that of the scales that were packed
  qzeros:
    dtype: uint8
    shape: E, ceil_div(N * bits_of(layout.format), 8), G
    optional: true
    rules: [has_zero(layout.format): this format has no zero points]
  minimums:
    dtype: scales
    shape: E, N, G
    optional: true
    rules: [has_minimum(layout.format): this format has no minimums]
  subscales:
    dtype: uint8
    shape: E, N, K // group_multiple(layout.format)
    optional: true
    rules: [has_subscale(layout.format): this format has no subscales]
  subminimums:
    dtype: uint8
    shape: E, N, K // group_multiple(layout.format)
    optional: true
    rules: [has_subminimum(layout.format): this format has no subminimums]

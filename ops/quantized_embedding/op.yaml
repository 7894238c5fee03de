summary: Looks up rows of a quantised table, so that a tied head is stored once.
meaning: |
  As `embedding`, where the table is the weights that `quantized_linear` would read from `packed`.
  `vocab_size` is the number of rows that were packed. A weight is dequantised and scaled in
  float32, and rounded once.
needs: [pack_weights]
batch: T
inputs:
  ids: {dtype: indices, shape: T}
  packed:
    dtype: uint8
    shape: 1, ceil_div(vocab_size, 64), G, record_bytes(layout.format, layout.group_size)
    alignment: 16
    rules: [G >= 1, H = G * layout.group_size]
attributes:
  layout:
    type: layout
    rules:
      - not layout.gated: the weights were packed as gated
      - not layout.reordered: the weights were packed with an order
  vocab_size: {type: int, rules: [vocab_size >= 0]}
  scale: {type: float, default: 1.0, rules: [0 <= scale <= 1e38]}
outputs:
  out:
    dtype: halves
    shape: T, H
    strided: true
    default_dtype: layout.dtype
    rules:
      - out.dtype == layout.dtype or not has_half_scales(layout.format): its dtype must be that of the weights' scales

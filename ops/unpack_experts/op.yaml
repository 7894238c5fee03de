summary: Undoes `pack_experts`.
meaning: |
  Give it the `order`, `bit`, `gated` and slot that packed the weights. Weights packed without zero
  points have z = 8 or 128, so `qzeros` may be left out.
needs: [fused_experts]
all_positional: true
format: integer_format(bit)
inputs:
  packed:
    dtype: halves
    shape: E, panels, G, record
    alignment: 16
    rules:
      - G >= 1
      - group_size = (2 * record - record_bytes(integer_format(bit), 0)) // (8 * bit)
      - group_size >= 32 and group_size % 32 == 0
      - 2 * record == record_bytes(integer_format(bit), group_size)
      - K = G * group_size
  order: {dtype: int32, shape: "E, K", optional: true}
attributes:
  bit: {type: int, rules: ["bit in (4, 8)"]}
  gated: {type: bool}
outputs:
  qweight:
    dtype: uint8
    shape: E, N, K * bit // 8
    alignment: 16
    rules: ["ceil_div(N, 64) == panels", N % 64 == 0 or not gated]
  scales: {dtype: packed, shape: "E, N, G"}
  qzeros: {dtype: uint8, shape: "E, ceil_div(N * bit, 8), G", optional: true}
runs_as:
  operator: unpack_weights
  fields:
    layout:
      format: integer_format(bit)
      group_size: group_size
      dtype: packed.dtype
      gated: gated
      reordered: order is not None

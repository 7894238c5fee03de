summary: '`pack_weights` for `fused_experts` and `wna16_gemm`.'
meaning: |
  It writes the same bytes as `pack_weights`, into a tensor of the scales' dtype, and returns no
  layout. They are not numbers, so never cast them. Take the tensor's shape from the query.
needs: [fused_experts]
all_positional: true
format: integer_format(bit)
inputs:
  qweight:
    dtype: uint8
    shape: E, N, row_bytes
    alignment: 16
    rules: [K = row_bytes * 8 // bit, N % 64 == 0 or not gated]
  scales:
    dtype: halves
    shape: E, N, G
    rules:
      - G >= 1 and K % G == 0
      - group_size = K // G
      - group_size >= 32 and group_size % 32 == 0
  qzeros: {dtype: uint8, shape: "E, ceil_div(N * bit, 8), G", optional: true}
  order: {dtype: int32, shape: "E, K", optional: true}
attributes:
  bit: {type: int, rules: ["bit in (4, 8)"]}
  gated: {type: bool}
outputs:
  packed:
    dtype: scales
    shape: E, ceil_div(N, 64), G, record_bytes(integer_format(bit), group_size) // 2
    alignment: 16
    shape_query: true
runs_as:
  operator: pack_weights
  fields: {format: integer_format(bit), multiple: 32}

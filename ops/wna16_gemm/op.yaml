summary: '`quantized_linear` for int4 and int8 weights that `pack_experts` wrote.'
meaning: |
  `packed` must come from the same platform and slot, with one expert, `gated` false, and the same
  `bit` and `order`. Nothing checks that, so new code should call `quantized_linear`.
needs: [pack_experts, unpack_experts]
all_positional: true
batch: rows
format: integer_format(bit)
inputs:
  input: {dtype: halves, shape: "..., K", alignment: 16}
  packed:
    dtype: input
    shape: 1, panels, G, record
    alignment: 16
    rules:
      - G >= 1 and K % G == 0
      - group_size = K // G
      - group_size >= 32 and group_size % 32 == 0
      - 2 * record == record_bytes(integer_format(bit), group_size)
  order: {dtype: int32, shape: "1, K", optional: true}
  bias: {dtype: input, shape: bias_size, optional: true}
attributes:
  bit: {type: int, rules: ["bit in (4, 8)"]}
outputs:
  out:
    dtype: input
    shape: ..., N
    rules: ["ceil_div(N, 64) == panels", bias is None or bias_size == N, N < 2**29, rows < 2**30]
runs_as:
  operator: quantized_linear
  fields:
    layout:
      format: integer_format(bit)
      group_size: group_size
      dtype: input.dtype
      gated: false
      reordered: order is not None

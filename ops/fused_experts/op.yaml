summary: '`quantized_experts` for int4 and int8 weights that `pack_experts` wrote.'
meaning: |
  `gate_up` and `down` must come from the same platform and slot, with the same `bit` and orders.
  Nothing checks that, so new code should call `quantized_experts`.
needs: [pack_experts, unpack_experts]
all_positional: true
batch: M
format: integer_format(bit)
inputs:
  input: {dtype: halves, shape: "M, H", strided: true}
  gate_up:
    dtype: input
    shape: E, gate_up_panels, gate_up_groups, gate_up_record
    alignment: 16
    rules:
      - gate_up_groups >= 1 and H % gate_up_groups == 0
      - gate_up_group_size = H // gate_up_groups
      - gate_up_group_size >= 32 and gate_up_group_size % 32 == 0
      - 2 * gate_up_record == record_bytes(integer_format(bit), gate_up_group_size)
      - I = 32 * gate_up_panels
      - H < 2**29
      - E <= 2**16
  down:
    dtype: input
    shape: E, ceil_div(H, 64), down_groups, down_record
    alignment: 16
    rules:
      - down_groups >= 1 and I % down_groups == 0
      - down_group_size = I // down_groups
      - down_group_size >= 32 and down_group_size % 32 == 0
      - 2 * down_record == record_bytes(integer_format(bit), down_group_size)
  gate_up_order: {dtype: int32, shape: "E, H", optional: true}
  down_order: {dtype: int32, shape: "E, I", optional: true}
  topk_weights:
    dtype: floats
    shape: M, top_k
    rules: [top_k <= 1024, routes = M * top_k, routes < 2**30]
  topk_ids: {dtype: indices, shape: "M, top_k"}
  expert_map: {dtype: int32, shape: global_experts, optional: true}
attributes:
  bit: {type: int, rules: ["bit in (4, 8)"]}
outputs:
  out: {dtype: input, shape: "M, H", strided: true, in_place_of: input}
runs_as:
  operator: quantized_experts
  fields:
    gate_up_layout:
      format: integer_format(bit)
      group_size: gate_up_group_size
      dtype: input.dtype
      gated: true
      reordered: gate_up_order is not None
    down_layout:
      format: integer_format(bit)
      group_size: down_group_size
      dtype: input.dtype
      gated: false
      reordered: down_order is not None

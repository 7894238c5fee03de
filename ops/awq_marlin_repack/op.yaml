summary: Rearranges AWQ weights into the layout of vLLM's Marlin kernels.
meaning: |
  `b_q_weight` is an AWQ (gemm) `qweight` with `size_k` inputs and `size_n` outputs. `is_a_8bit`
  picks the layout for 8-bit activations. Scales and zero points are not touched: Marlin wants
  them permuted separately.
all_positional: true
inputs:
  b_q_weight: {dtype: int32, shape: "size_k, size_n * num_bits // 32"}
attributes:
  size_k:
    type: int
    rules: [size_k >= 0 and size_k % 16 == 0, size_k % 32 == 0 or not is_a_8bit]
  size_n: {type: int, rules: [size_n >= 0 and size_n % 64 == 0]}
  num_bits: {type: int, rules: ["num_bits in (4, 8)"]}
  is_a_8bit: {type: bool}
outputs:
  out: {dtype: int32, shape: "size_k // 16, size_n * num_bits // 2"}

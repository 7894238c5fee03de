summary: Rounds weights to 4 or 8 bits, for `pack_weights`.
meaning: |
  Each run of `group_size` weights in a row gets evenly spaced levels that span its range, and 0.
  Each weight becomes the nearest of them, under the scale as it is stored. The arithmetic is
  float32, and a tie goes to the even level. The results are in the
  [moe_wna16 layout](#moe_wna16_gemm). Without `qzeros`, each zero point is the middle code.

  A group that holds a NaN or an infinity, or whose range is too wide for `scales`, gets a scale
  that is not finite. Check for that.
inputs:
  weight:
    dtype: floats
    shape: E, N, K
    strided: true
    rules: ["K % group_size == 0": a row must be a whole number of groups]
attributes:
  bit: {type: int, default: 4, rules: ["bit in (4, 8)"]}
  group_size: {type: int, default: 128, rules: [group_size >= 32 and group_size % 32 == 0]}
outputs:
  qweight: {dtype: uint8, shape: "E, N, K * bit // 8"}
  scales: {dtype: [bfloat16, float16], shape: "E, N, K // group_size"}
  qzeros: {dtype: uint8, shape: "E, ceil_div(N * bit, 8), K // group_size", optional: true}

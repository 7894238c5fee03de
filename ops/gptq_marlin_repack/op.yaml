summary: Rearranges GPTQ weights into the layout of vLLM's Marlin kernels.
meaning: |
  As `awq_marlin_repack`, from a GPTQ `qweight`. With `perm`, input channel `k` of the result is
  channel `perm[k]` of `b_q_weight`; an entry out of range gives zeros.
all_positional: true
inputs:
  b_q_weight: {dtype: int32, shape: "size_k * num_bits // 32, size_n"}
  perm: {dtype: int32, shape: size_k, optional: true}
attributes:
  size_k:
    type: int
    rules: [size_k >= 0 and size_k % 16 == 0, size_k % 32 == 0 or not is_a_8bit]
  size_n: {type: int, rules: [size_n >= 0 and size_n % 64 == 0]}
  num_bits: {type: int, rules: ["num_bits in (4, 8)"]}
  is_a_8bit: {type: bool}
outputs:
  out: {dtype: int32, shape: "size_k // 16, size_n * num_bits // 2"}

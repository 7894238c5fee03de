summary: Splits GGUF's blocks into the plain tensors of a format, for `pack_weights`.
meaning: |
  `blocks` are those of the GGUF type with the format's name. No weight changes its value. Joining
  the last two axes of each output gives the [format's tensor](formats.md#plain-tensors). A block of
  256 weights becomes two groups with the same scale, since some kernels take no larger group.
inputs:
  blocks: {dtype: uint8, shape: "E, N, B, block_bytes", strided: true}
attributes:
  kind:
    type: enum
    choices: [q4_0, q4_k, q6_k]
    rules:
      - block_bytes = 18 if kind == 'q4_0' else 144 if kind == 'q4_k' else 210
      - code_bytes = 16 if kind == 'q4_0' else 128 if kind == 'q4_k' else 256
      - groups = 1 if kind == 'q4_0' else 2
      - subgroups = 8 if kind == 'q4_k' else 16
outputs:
  qweight: {dtype: uint8, shape: "E, N, B, code_bytes", strided: true}
  scales: {dtype: float16, shape: "E, N, B, groups", strided: true}
  minimums:
    dtype: float16
    shape: E, N, B, groups
    strided: true
    optional: true
    rules: [kind == 'q4_k': this format has no minimums]
  subscales:
    dtype: uint8
    shape: E, N, B, subgroups
    strided: true
    optional: true
    rules: [kind != 'q4_0': this format has no subscales]
  subminimums:
    dtype: uint8
    shape: E, N, B, subgroups
    strided: true
    optional: true
    rules: [kind == 'q4_k': this format has no subminimums]

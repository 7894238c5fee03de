summary: A dense layer for each head, as in MLA's up-projections.
meaning: |
  `out[:, h] = input[:, h] @ weight[h].T`, summed in float32 and rounded once. On the CPU, a token's
  result does not depend on the rest of its batch.

  With `batch_invariant`, a token's result has the same bits in any batch and at any place in it,
  given the same weights and tensors aligned to 16 bytes. The CPU and NVIDIA offer it.
batch: T
inputs:
  input: {dtype: halves, shape: "T, heads, K", strided: true}
  weight: {dtype: input, shape: "heads, N, K", strided: true}
attributes:
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: input, shape: "T, heads, N", strided: true}

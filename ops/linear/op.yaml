summary: A dense layer with unquantised weights.
meaning: |
  `out = input @ weight.T + bias`, summed in float32 and rounded once. `out` has the input's dtype,
  or float32, as routers and logits want. On the CPU, a row's result does not depend on the rest of
  its batch.

  With `batch_invariant`, a row's result has the same bits in any batch and at any place in it,
  given the same weights and tensors aligned to 16 bytes. The CPU and NVIDIA offer it.
batch: rows
inputs:
  input: {dtype: halves, shape: "..., K", strided: true, rules: [rows < 2**31]}
  weight: {dtype: input, shape: "N, K", strided: true}
  bias: {dtype: input, shape: N, optional: true}
attributes:
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: [input, float32], shape: "..., N", strided: true}

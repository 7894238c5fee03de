summary: A dense layer with quantised weights.
meaning: |
  `out = input @ W.T + bias`, summed in float32 and rounded once. With many rows, NVIDIA's Hopper
  first rounds each weight to the input's dtype.

  `activations` rounds the input first, which is faster. Each row is cut into blocks of channels,
  in the order that the weights were packed in, and a block's largest magnitude sets its float32
  scale. `"int8"` has blocks of 32 and codes from -127 to 127, for any format but fp8. `"fp8"` has
  blocks of 128 and E4M3 codes, for fp8 weights. A block that is not finite becomes NaN.
  Hopper's FP8 tensor cores keep about 14 bits of a sum within a block.

  `packed` and `layout` come from `pack_weights`, with one expert. `out` must have as many columns
  as the weights had rows. On the CPU, a row's result does not depend on the rest of its batch.

  With `batch_invariant`, a row's result has the same bits in any batch and at any place in it,
  given the same weights and tensors aligned to 16 bytes. The CPU and NVIDIA offer it.
needs: [pack_weights]
batch: rows
inputs:
  input:
    dtype: halves
    shape: ..., K
    alignment: 16
    rules:
      - input.dtype == layout.dtype or not has_half_scales(layout.format): its dtype must be that of the weights' scales
  packed:
    dtype: uint8
    shape: 1, panels, G, record_bytes(layout.format, layout.group_size)
    alignment: 16
    rules: [G >= 1, K == G * layout.group_size]
  order: {dtype: int32, shape: "1, K", optional: true}
  bias: {dtype: input, shape: bias_size, optional: true}
attributes:
  layout:
    type: layout
    rules:
      - not layout.gated: the weights were packed as gated
      - layout.reordered == (order is not None): give `order` if and only if the weights were packed with one
  activations:
    type: enum
    choices: [int8, fp8]
    optional: true
    rules:
      - activations != 'int8' or not has_fp8_codes(layout.format): int8 does not suit fp8 weights
      - activations != 'fp8' or has_fp8_codes(layout.format): fp8 needs fp8 weights
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out:
    dtype: input
    shape: ..., N
    rules: ["ceil_div(N, 64) == panels", bias is None or bias_size == N, N < 2**29, rows < 2**30]

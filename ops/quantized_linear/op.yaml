summary: A dense layer with quantised weights.
meaning: |
  `out = input @ W.T + bias`, summed in float32 and rounded once. With many rows, NVIDIA's Hopper
  first rounds each weight to the input's dtype.

  `packed` and `layout` come from `pack_weights`, with one expert. `out` must have as many columns
  as the weights had rows. On the CPU, a row's result does not depend on the rest of its batch.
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
outputs:
  out:
    dtype: input
    shape: ..., N
    rules: ["ceil_div(N, 64) == panels", bias is None or bias_size == N, N < 2**29, rows < 2**30]

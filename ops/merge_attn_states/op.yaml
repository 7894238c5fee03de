summary: Joins the results of attention over two separate sets of keys.
meaning: |
  `out` is the mean of the two outputs, each weighted by the exponential of its `lse`, and `lse` is
  the logarithm of the weights' sum. It is computed in float32 and rounded once.

  A part whose `lse` is -inf or +inf had no keys, and its output has no effect, whatever it holds.
  Two such parts give 0 and -inf.
batch: T
inputs:
  prefix_output: {dtype: floats, shape: "T, Hq, D", strided: true}
  prefix_lse: {dtype: float32, shape: "Hq, T"}
  suffix_output: {dtype: prefix_output, shape: "T, Hq, D", strided: true}
  suffix_lse: {dtype: float32, shape: "Hq, T"}
outputs:
  out: {dtype: prefix_output, shape: "T, Hq, D", strided: true, in_place_of: prefix_output}
  lse: {dtype: float32, shape: "Hq, T", optional: true}

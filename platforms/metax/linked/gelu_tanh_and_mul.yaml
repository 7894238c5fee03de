library: mcoplib_C
operator: _C::gelu_tanh_and_mul
dispatch_key: CUDA
arguments: {out: "view(out, rows, I)", input: "view(input, rows, W)"}
requires:
  input: [rows * W < 2**31]
aligned: [input, out]
tolerance: 2
deviations:
  rounds_twice: It rounds the GELU before it multiplies.
schemas:
  - schema: "_C::gelu_tanh_and_mul(Tensor($0! -> ) out, Tensor input) -> ()"

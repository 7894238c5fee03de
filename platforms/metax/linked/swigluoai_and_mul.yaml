library: mcoplib_C
operator: _C::swigluoai_and_mul
dispatch_key: CUDA
arguments: {out: "view(out, rows, I)", input: "view(input, rows, W)"}
requires:
  input: [rows * W < 2**31]
aligned: [input, out]
deviations:
  not_finite: It clamps a NaN to a limit.
schemas:
  - schema: "_C::swigluoai_and_mul(Tensor($0! -> ) out, Tensor input, float alpha=1.702, float limit=7.) -> ()"

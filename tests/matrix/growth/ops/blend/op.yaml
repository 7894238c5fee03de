summary: An operator that uses each feature of op.yaml.
meaning: Adds each code, or subtracts it, and reports the seed.
batch: M
inputs:
  codes: {dtype: int8, shape: "M, H"}
  eights: {dtype: fp8, shape: H, optional: true}
  extra: {dtype: float32, shape: H, optional: true, since: 3}
updates:
  totals:
    dtype: float32
    shape: M, H
    strided: true
    alignment: 8
    rules: [totals.stride(0) <= 64: its rows are too far apart]
attributes:
  action: {type: enum, choices: [add, subtract], default: add}
  seed: {type: int64, default: 0, rules: [seed >= 0 or action == "add"]}
  limit: {type: float, optional: true, rules: [limit is None or limit > 0]}
  gain: {type: float, default: 1.0, since: 2}
outputs:
  seeds: {dtype: int64, shape: M}

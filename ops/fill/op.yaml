summary: Sets every element to one value.
meaning: |
  `out[...] = value`. A float dtype takes the nearest value that it has, which may be an infinity or a
  NaN. An integer dtype drops the fraction, and refuses a value outside its range. `value` is a
  double, so an int64 can be given only below 2⁵³, where doubles are exact.
batch: rows
updates:
  out:
    dtype: any
    shape: "..., H"
    any_strides: true
    rules:
      - out.dtype != bool or value in (0, 1)
      - out.dtype != uint8 or 0 <= value < 2**8
      - out.dtype != int8 or -2**7 <= value < 2**7
      - out.dtype != int32 or -2**31 <= value < 2**31
      - out.dtype != uint32 or 0 <= value < 2**32
      - out.dtype != int64 or -2**53 < value < 2**53
      - out.dtype != float8_e4m3fn or -448 <= value <= 448
attributes:
  value: {type: float, default: 0.0}

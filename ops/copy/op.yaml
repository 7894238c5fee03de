summary: Copies a tensor to other strides, or to another dtype.
meaning: |
  `out = input`. Within one dtype every bit is kept. Between float32, float16 and bfloat16, a value
  is rounded to the nearest, and one that is too large becomes an infinity. From int64 to int32, the
  low 32 bits are kept.
batch: rows
inputs:
  input: {dtype: any, shape: "..., H", any_strides: true}
outputs:
  out:
    dtype: [input, floats, int32, int64]
    shape: "..., H"
    any_strides: true
    in_place_of: input
    rules:
      - ? >-
          out.dtype == input.dtype
          or (input.dtype in (float32, float16, bfloat16) and out.dtype in (float32, float16, bfloat16))
          or (input.dtype in (int32, int64) and out.dtype in (int32, int64))
        : its dtype must be that of input, unless both are among float32, float16 and bfloat16, or int32 and int64

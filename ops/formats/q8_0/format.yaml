summary: GGUF's signed bytes, with a float16 scale for each group; w = int8(code) * scale.
bits: 8
group_multiple: 32
header: {scale: float16}

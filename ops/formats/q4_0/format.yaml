summary: GGUF's unsigned 4-bit codes, with a float16 scale for each group; w = (code - 8) * scale.
bits: 4
group_multiple: 32
header: {scale: float16}

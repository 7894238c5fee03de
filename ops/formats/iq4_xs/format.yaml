summary: GGUF's 4-bit codes for a table of 16 levels, with a signed byte for each 32 and a float16 scale for each group; w = level[code] * int8(subscale) * scale.
bits: 4
group_multiple: 32
header: {scale: float16}
subheader: [subscale]

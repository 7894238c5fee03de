summary: GGUF's unsigned 6-bit codes, with a signed byte for each 16 and a float16 scale for each group; w = (code - 32) * int8(subscale) * scale.
bits: 6
group_multiple: 16
header: {scale: float16}
subheader: [subscale]

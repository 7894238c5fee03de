summary: GGUF's unsigned 5-bit codes, with two bytes for each 32 and two float16 numbers for each group; w = code * subscale * scale + subminimum * minimum.
bits: 5
group_multiple: 32
header: {scale: float16, minimum: float16}
subheader: [subscale, subminimum]

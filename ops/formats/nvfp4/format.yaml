summary: E2M1 floats, with an E4M3 subscale for each 16 and a float32 scale for each group; w = e2m1(code) * e4m3(subscale) * scale.
bits: 4
group_multiple: 16
header: {scale: float32}
subheader: [subscale]

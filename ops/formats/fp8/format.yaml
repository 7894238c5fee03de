summary: E4M3 floats, with a float32 scale for each group; w = e4m3(code) * scale.
bits: 8
group_multiple: 32
header: {scale: float32}
fp8_codes: true

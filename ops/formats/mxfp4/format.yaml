summary: E2M1 floats, with a power of two for each group; w = e2m1(code) * 2^(scale - 127).
bits: 4
group_multiple: 32
header: {scale: uint8}

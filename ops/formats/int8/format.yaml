summary: Unsigned 8-bit codes, with a scale and a zero point for each group; w = (code - zero) * scale.
bits: 8
group_multiple: 32
header: {scale: half, zero: uint8}

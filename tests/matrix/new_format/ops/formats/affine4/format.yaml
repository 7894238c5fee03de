summary: Unsigned 4-bit codes, with a scale and a minimum for each group; w = code * scale + minimum.
bits: 4
group_multiple: 16
header: {scale: half, minimum: half}

summary: Signed bytes, with a float32 scale and minimum for each group; w = int8(code) * scale + minimum. Every GGUF type fits it exactly.
bits: 8
group_multiple: 16
header: {scale: float32, minimum: float32}

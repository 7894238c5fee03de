"""Writes GGUF files with the `gguf` package, which is llama.cpp's own."""

import gguf
import numpy as np
import torch
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

FLOAT_TYPES = ["F32", "F16", "BF16"]
# For each quantised type, the bytes of a block at which its float16 numbers start.
HALVES = {
    **{"Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0]},
    **{"Q2_K": [80, 82], "Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]},
    **{"IQ4_NL": [0], "IQ4_XS": [0], "MXFP4": []},
}
QUANTIZED_TYPES = list(HALVES)
# The fewest keys and tensors that open as a model.
KEYS = {
    "llama.block_count": 1,
    "llama.context_length": 64,
    "llama.embedding_length": 32,
    "llama.feed_forward_length": 32,
    "llama.attention.head_count": 2,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
TENSORS = {"token_embd.weight": ("F32", np.ones((4, 32), np.float32).view(np.uint8))}


def dequantized(type_name, data):
    return torch.tensor(gguf.quants.dequantize(data, GGMLQuantizationType[type_name]))


def random_blocks(type_name, shape, halves=None, exponents=(120, 124)):
    """Random bytes, but for their scales. Those are drawn from `halves`, or suit a model."""
    weights, size = GGML_QUANT_SIZES[GGMLQuantizationType[type_name]]
    blocks = torch.randint(256, (*shape[:-1], shape[-1] // weights, size), dtype=torch.uint8)
    data = blocks.flatten(-2).numpy()

    def fill(choices):
        for start in HALVES[type_name]:
            drawn = choices.half()[torch.randint(len(choices), (*blocks.shape[:-1], 1))]
            blocks[..., start : start + 2] = drawn.view(torch.uint8)

    if type_name == "MXFP4":
        blocks[..., 0].random_(*exponents)
    elif halves is not None:
        fill(halves)
    else:
        choices = torch.tensor([-1.0, -0.7, 0.8, 1.1])
        fill(choices)
        fill(choices * 0.06 / dequantized(type_name, data).std())
    return data


def stored(type_name, tensor):
    """The bytes of a tensor of this type, which is random if the package has no packer for it."""
    try:
        data = gguf.quants.quantize(tensor.float().numpy(), GGMLQuantizationType[type_name])
    except NotImplementedError:
        return random_blocks(type_name, tensor.shape)
    return np.ascontiguousarray(data).view(np.uint8)


def write(path, keys=KEYS, tensors=TENSORS, architecture="llama", alignment=None, **options):
    """`tensors` has a type's name and the bytes for each. A key of None is left out."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment is not None:
        writer.add_custom_alignment(alignment)
    for key, value in keys.items():
        if type(value) is int and 0 <= value < 2**32:  # llama.cpp takes no other kind of count
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (type_name, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=GGMLQuantizationType[type_name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def byte_vocabulary(extra=(), merges=("a b",), pre="smollm"):
    """`<s>`, `</s>`, a token for each byte, "ab", and then any `extra` tokens."""
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = ["<s>", "</s>", *sorted(ByteLevel.alphabet()), "ab", *extra]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if text[0] == "<" != text else 1 for text in tokens],
        "tokenizer.ggml.merges": list(merges),
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 1,
    }

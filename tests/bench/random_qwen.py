"""Writes 4 layers of a random Qwen3-30B-A3B as Q4_K_M: `python -m tests.bench.random_qwen FILE`."""

import sys
from pathlib import Path

import torch

from ..gguf_files import random_blocks, stored, write

LAYERS, VOCABULARY, HIDDEN, INNER = 4, 151936, 2048, 768
EXPERTS, TOP_K, HEADS, KV_HEADS, HEAD_SIZE = 128, 8, 32, 4, 128
WIDER_LAYERS = 2, 3  # as llama-quantize chooses for 4 layers
KEYS = {
    "qwen3moe.block_count": LAYERS,
    "qwen3moe.context_length": 40960,
    "qwen3moe.embedding_length": HIDDEN,
    "qwen3moe.feed_forward_length": 6144,
    "qwen3moe.expert_feed_forward_length": INNER,
    "qwen3moe.expert_count": EXPERTS,
    "qwen3moe.expert_used_count": TOP_K,
    "qwen3moe.attention.head_count": HEADS,
    "qwen3moe.attention.head_count_kv": KV_HEADS,
    "qwen3moe.attention.key_length": HEAD_SIZE,
    "qwen3moe.attention.value_length": HEAD_SIZE,
    "qwen3moe.attention.layer_norm_rms_epsilon": 1e-6,
    "qwen3moe.rope.freq_base": 1e6,
    "qwen3moe.vocab_size": VOCABULARY,
    "tokenizer.ggml.model": "no_vocab",
}


def matrix(type_name, *shape):
    # Scales of either sign give weights a mean of 0, and these a deviation near 0.01.
    size = 4e-5 if type_name == "Q4_K" else 8e-6
    return type_name, random_blocks(type_name, shape, halves=torch.tensor([-size, size]))


def floats(tensor):
    return "F32", stored("F32", tensor)


def layer(number):
    wider = "Q6_K" if number in WIDER_LAYERS else "Q4_K"
    tensors = {
        **dict.fromkeys(["attn_norm", "ffn_norm"], floats(torch.ones(HIDDEN))),
        **dict.fromkeys(["attn_q_norm", "attn_k_norm"], floats(torch.ones(HEAD_SIZE))),
        "attn_q": matrix("Q4_K", HEADS * HEAD_SIZE, HIDDEN),
        "attn_k": matrix("Q4_K", KV_HEADS * HEAD_SIZE, HIDDEN),
        "attn_v": matrix(wider, KV_HEADS * HEAD_SIZE, HIDDEN),
        "attn_output": matrix("Q4_K", HIDDEN, HEADS * HEAD_SIZE),
        "ffn_gate_inp": floats((0.02 * torch.randn(EXPERTS, HIDDEN)).bfloat16()),
        "ffn_gate_exps": matrix("Q4_K", EXPERTS, INNER, HIDDEN),
        "ffn_up_exps": matrix("Q4_K", EXPERTS, INNER, HIDDEN),
        "ffn_down_exps": matrix(wider, EXPERTS, HIDDEN, INNER),
    }
    return {f"blk.{number}.{name}.weight": tensor for name, tensor in tensors.items()}


if __name__ == "__main__":
    # A large embedding keeps the tokens apart, so that they spread over the experts.
    embedding = random_blocks("Q4_K", (VOCABULARY, HIDDEN), halves=torch.tensor([-4e-3, 4e-3]))
    tensors = {
        "token_embd.weight": ("Q4_K", embedding),
        "output_norm.weight": floats(torch.ones(HIDDEN)),
        "output.weight": matrix("Q6_K", VOCABULARY, HIDDEN),
    }
    for number in range(LAYERS):
        tensors |= layer(number)
    write(Path(sys.argv[1]), KEYS, tensors, "qwen3moe")

"""Attention and the dense GEMM at sizes that fill a GPU, where they take other schedules."""

import pytest
import torch

import opyard

from ..harness import HALVES, check, short
from ..ops import (
    attention,
    test_batched_linear,
    test_linear,
    test_mla_decode,
    test_paged_attention,
    test_varlen_attention,
)

PREFILL = [(700, 700), (1, 900), (333, 1100)]  # (query tokens, keys)
DECODE = [(1, 1 + 13 * sequence) for sequence in range(70)]


@pytest.fixture(autouse=True)
def _on_a_gpu(target):
    if target.device.type == "cpu" or target.slot == 31:
        pytest.skip("these sizes are for the kernels of a real GPU")


@pytest.mark.operators("paged_attention")
@pytest.mark.parametrize("sequences", [PREFILL, DECODE], ids=["prefill", "decode"])
@pytest.mark.parametrize(
    ("heads", "width", "dtype", "keywords"),
    [
        ((28, 4), 128, torch.bfloat16, {}),
        ((32, 4), 64, torch.bfloat16, {"window": 128, "sinks": torch.arange(32).bfloat16() / 4}),
        ((16, 8), 256, torch.float16, {"softcap": 50.0}),
    ],
    ids=["qwen2", "gpt_oss", "gemma2"],
)
def test_paged_attention_at_full_size(target, sequences, heads, width, dtype, keywords):
    arguments = test_paged_attention.attention(sequences, heads, width, 16, dtype, **keywords)
    attention.check(target, arguments)


@pytest.mark.operators("paged_attention")
def test_one_very_long_context(target):
    attention.check(target, test_paged_attention.attention([(1, 40000)], (8, 1), 128))


@pytest.mark.operators("paged_attention")
def test_a_page_past_32_bits(target):
    arguments = test_paged_attention.counting(1, 16)
    page = arguments["block_table"][0, 0].item()
    arguments["block_table"][0, 0] = 2
    arguments = {name: tensor.to(target.device) for name, tensor in arguments.items()}
    memory = torch.empty(2**31 + 2**10, dtype=torch.float16, device=target.device)
    for name, offset in ("key_cache", 0), ("value_cache", 256):
        far = memory.as_strided((3, 16, 1, 16), (2**30, 16, 16, 1), offset)
        far[:2] = 0
        far[2] = arguments[name][page]
        arguments[name] = far
    opyard.paged_attention(**arguments, slot=target.slot)
    assert (arguments["out"] == 7.5).all()


@pytest.mark.operators("varlen_attention")
@pytest.mark.parametrize("sequences", [PREFILL, DECODE[:20]], ids=["prefill", "decode"])
def test_varlen_attention_at_full_size(target, sequences):
    attention.check(target, test_varlen_attention.attention(sequences, (16, 16), (192, 128)))


@pytest.mark.operators("mla_decode")
@pytest.mark.parametrize(
    ("heads", "sequences"),
    [(16, DECODE + DECODE), (128, DECODE[:8]), (16, PREFILL[1:])],
    ids=["lite", "v3", "prefill"],
)
def test_mla_decode_at_full_size(target, heads, sequences):
    attention.check(target, test_mla_decode.attention(sequences, heads, 512, 64, 64))


@pytest.mark.operators("linear")
@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize(
    "sizes",
    [((3,), 9001, 1032), ((2, 20), 9001, 584), ((1301,), 1603, 1000), ((40,), 300, 7168)],
    ids=str,
)
def test_linear_at_full_size(target, sizes, dtype):
    check(target, "linear", test_linear.example(*sizes, dtype), 4 * test_linear.SLACK)


@pytest.mark.operators("batched_linear")
@pytest.mark.parametrize("sizes", [(2, 16, 128, 512), (300, 16, 512, 128)], ids=str)
def test_batched_linear_at_full_size(target, sizes):
    arguments = test_batched_linear.example(*sizes)
    heads_first = arguments["out"].transpose(0, 1).contiguous().transpose(0, 1)
    check(target, "batched_linear", arguments | {"out": heads_first}, test_batched_linear.SLACK)

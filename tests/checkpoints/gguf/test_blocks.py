"""Each type's weights, against those that the `gguf` package dequantises."""

import numpy as np
import pytest
import torch

import opyard
from opyard._checkpoints.gguf import blocks
from opyard._references.common.formats import dequantize

from ...gguf_files import KEYS, QUANTIZED_TYPES, TENSORS, dequantized, random_blocks, stored, write

DOWN = "model.layers.0.mlp.down_proj"
# Zeros, subnormal numbers, and the largest, with either sign.
EXTREMES = torch.tensor([0, 2**-24, 3 * 2**-24, 2**-15, 2**-14, 0.0123, 1, 777, 65504])
EXTREMES = torch.cat([EXTREMES, -EXTREMES])


def extreme_blocks(type_name, *shape):
    # 6 times a larger power of two would overflow float32.
    return random_blocks(type_name, shape, EXTREMES, exponents=(0, 253))


def open_with(folder, keys=KEYS, architecture="llama", **tensors):
    named = {f"blk.0.{name}.weight": tensor for name, tensor in tensors.items()}
    return opyard.Checkpoint(write(folder / "model.gguf", keys, TENSORS | named, architecture))


@pytest.mark.parametrize("type_name", QUANTIZED_TYPES)
def test_random_bytes(tmp_path, monkeypatch, type_name):
    monkeypatch.setattr(blocks, "CHUNK", 40 * 768)
    data = extreme_blocks(type_name, 97, 768)
    checkpoint = open_with(tmp_path, ffn_down=(type_name, data))
    assert checkpoint.is_quantized(DOWN) and checkpoint.matrices[DOWN] == (97, 768)
    assert torch.equal(checkpoint.weight(DOWN, dtype=torch.float32), dequantized(type_name, data))


@pytest.mark.parametrize("type_name", QUANTIZED_TYPES)
def test_a_matrix_of_one_block(tmp_path, type_name):
    data = random_blocks(type_name, (1, 256 if type_name[-1] in "KS" else 32))
    found = open_with(tmp_path, ffn_down=(type_name, data)).weight(DOWN, dtype=torch.float32)
    assert torch.equal(found, dequantized(type_name, data))


@pytest.mark.parametrize("up", QUANTIZED_TYPES)
@pytest.mark.parametrize("gate", ["Q4_K", "Q6_K"])
def test_a_gate_and_an_up_of_different_types(tmp_path, gate, up):
    first, second = extreme_blocks(gate, 2, 32, 512), extreme_blocks(up, 2, 32, 512)
    down = "Q8_0", random_blocks("Q8_0", (2, 512, 32))
    checkpoint = open_with(
        tmp_path, ffn_gate_exps=(gate, first), ffn_up_exps=(up, second), ffn_down_exps=down
    )
    keywords = checkpoint.experts("model.layers.0.mlp")
    expected = torch.cat([dequantized(gate, first), dequantized(up, second)], 1)
    for expert in range(2):
        plain = {name: tensor[expert] for name, tensor in keywords["gate_up"].items()}
        assert torch.equal(dequantize(keywords["format"][0], plain), expected[expert])


@pytest.mark.parametrize(
    ("type_name", "size", "set_bytes", "weights"),
    [
        ("MXFP4", 17, {0: 127, 1: 0x21}, {0: 0.5, 1: 0, 16: 1}),
        ("MXFP4", 17, {1: 0x21}, {0: 2**-128}),
        ("Q5_0", 22, {1: 0x3C, 4: 1}, {1: -16, 16: 0}),
        ("Q3_K", 110, {109: 0x3C, 104: 3}, {0: -64, 16: 128}),
        ("Q6_K", 210, {208: 1, 192: 0xFF}, {0: 2**-19}),
    ],
)
def test_blocks_worked_by_hand(tmp_path, type_name, size, set_bytes, weights):
    data = np.zeros((1, size), np.uint8)
    data[0, list(set_bytes)] = list(set_bytes.values())
    found = open_with(tmp_path, ffn_down=(type_name, data)).weight(DOWN, dtype=torch.float32)
    assert {index: found[0, index].item() for index in weights} == weights


@pytest.mark.parametrize(
    ("type_name", "place", "byte"),
    [("Q4_0", 1, 0x7C), ("Q4_K", 3, 0xFE), ("Q2_K", 83, 0x7E), ("MXFP4", 0, 255)],
)
def test_scales_that_are_not_finite(tmp_path, type_name, place, byte):
    data = random_blocks(type_name, (4, 256))
    data[2, place] = byte
    with pytest.raises(opyard.ArgumentError, match=f"scales of {DOWN} .* not finite"):
        open_with(tmp_path, ffn_down=(type_name, data)).linear(DOWN)


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [("llama", [0, 1, 2, 3, 4, 5, 6, 7]), ("qwen2", [0, 2, 1, 3, 4, 6, 5, 7])],
)
def test_keys_are_permuted_by_their_own_heads(tmp_path, architecture, expected):
    keys = KEYS | {"llama.embedding_length": 16, "llama.attention.head_count": 4}
    keys["llama.attention.head_count_kv"] = 2
    keys = {key.replace("llama", architecture): value for key, value in keys.items()}
    order = [0, 2, 1, 3, 4, 6, 5, 7]
    rows = stored("Q4_0", torch.tensor(order)[:, None].expand(8, 32))
    checkpoint = open_with(tmp_path, keys, architecture, attn_k=("Q4_0", rows))
    assert checkpoint.weight("model.layers.0.self_attn.k_proj")[:, 0].tolist() == expected

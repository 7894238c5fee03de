"""Opening GGUF files: whole, split and damaged."""

import struct

import gguf
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import opyard
from opyard._checkpoints.gguf import header, types
from opyard._engine.tokenizer import tokenizer_of

from ... import tiny_models
from ...gguf_files import KEYS, TENSORS, byte_vocabulary, dequantized, random_blocks, write
from ...gguf_models import save_gguf

MORE = TENSORS | {
    "output.weight": ("Q4_0", random_blocks("Q4_0", (3, 32))),
    "blk.0.ffn_up.weight": ("Q8_0", random_blocks("Q8_0", (5, 32))),
}
UP = "model.layers.0.mlp.up_proj"


def assert_readable(path):
    found = opyard.Checkpoint(path).weight(UP, dtype=torch.float32)
    assert torch.equal(found, dequantized(*MORE["blk.0.ffn_up.weight"]))


def refused(path, cause, kind=opyard.ArgumentError):
    with pytest.raises(kind, match=cause) as raised:
        opyard.Checkpoint(path)
    assert str(path.parent) in str(raised.value)


def test_the_types_are_those_of_the_package():
    for number, sizes in gguf.GGML_QUANT_SIZES.items():
        if number in types.TYPES:
            assert types.TYPES[number] == (number.name, *sizes)
        else:
            assert types.OTHER_TYPES.get(number, number.name) == number.name


@pytest.mark.parametrize("alignment", [None, 1, 8, 4096])
def test_alignments(tmp_path, alignment):
    assert_readable(write(tmp_path / "model.gguf", tensors=MORE, alignment=alignment))


@pytest.mark.parametrize("name", ["sha256-0123", "MODEL.GGUF", "a-00001-of-00002.gguf"])
def test_a_file_of_any_name(tmp_path, name):
    assert_readable(write(tmp_path / name, tensors=MORE))


def test_every_kind_of_value(tmp_path):
    kinds = gguf.GGUFValueType
    values = {kind: -3 if kind.name.startswith("INT") else 200 for kind in kinds}
    values |= {kinds.BOOL: True, kinds.STRING: "é", kinds.FLOAT32: 0.5, kinds.FLOAT64: 0.1}
    del values[kinds.ARRAY]
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "llama")
    expected = {"general.architecture": "llama"}
    for kind, value in values.items():
        writer.add_key_value(kind.name, value, kind)
        writer.add_key_value(f"{kind.name}S", [value] * 3, kinds.ARRAY, kind)
        expected |= {kind.name: value, f"{kind.name}S": [value] * 3}
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert header.read_header(tmp_path / "a.gguf") == (expected, [])


@pytest.fixture
def parts(tmp_path):
    write(tmp_path / "model.gguf", tensors=MORE, split_max_tensors=1, small_first_shard=True)
    return sorted(tmp_path.iterdir())


def test_any_part_opens_a_split_model(parts):
    assert len(parts) == 4
    for part in parts:
        assert_readable(part)


def test_parts_that_do_not_belong_together(parts):
    parts[1].write_bytes(parts[2].read_bytes())
    refused(parts[0], r"00002-of-00004.gguf: split.no is 2, but must be 1")
    parts[1].unlink()
    refused(parts[0], r"00002-of-00004.gguf: there is no such file")
    refused(parts[0].rename(parts[0].with_name("model.gguf")), "one of 4 parts, so its name must")


def number(value, size=8):
    return value.to_bytes(size, "little")


@pytest.mark.parametrize(
    ("after", "skip", "new", "cause"),
    [
        (b"", 0, b"GGML", "not a GGUF file"),
        (b"GGUF", 0, number(1, 4), "version is 1"),
        (b"GGUF", 0, b"\0\0\0\3", "big-endian"),
        (b"GGUF", 4, number(2**60), "a count of 1,152,921,504,606,846,976 tensors"),
        (b"GGUF", 12, number(2**64 - 1), "a count of 18,.* keys"),
        (b"GGUF", 20, number(2**40), "a key would take 1,099,511,627,776 bytes"),
        (b"GGUF", 28, b"\xff", "a key is not UTF-8"),
        (b"block_count", 0, number(13, 4), "block_count' has the unknown type 13"),
        (b"ggml.tokens", 4, number(9, 4), "array of arrays"),
        (b"ggml.tokens", 8, number(10**6), "1,000,000 items in the value of .*tokens"),
        (b"ggml.tokens", 16, number(2**63), "a string in the value of 'tokenizer.ggml.tokens'"),
        (b"ggml.eos", -3, b"b", "the key 'tokenizer.ggml.bos_token_id' twice"),
        (b"ffn_up.weight", 0, number(5, 4), "ffn_up.weight' has 5 axes"),
        (b"ffn_up.weight", 4, number(33), r"shape \[5, 33\], so its rows are not whole Q8_0"),
        (b"ffn_up.weight", 12, number(0), r"shape \[0, 32\]"),
        (b"ffn_up.weight", 12, number(2**59), "ffn_up.weight' ends at byte"),
        (b"ffn_up.weight", 20, number(16, 4), "ffn_up.weight' has the type IQ2_XXS"),
        (b"ffn_up.weight", 20, number(99, 4), "ffn_up.weight' has the type 99"),
        (b"ffn_up.weight", 24, number(3), "ffn_up.weight' is not aligned"),
        (b"ffn_up.weight", 24, number(32), "ffn_up.weight' overlaps 'token_embd.weight'"),
    ],
)
def test_damage_is_named(tmp_path, after, skip, new, cause):
    path = write(tmp_path / "model.gguf", KEYS | byte_vocabulary(), MORE)
    data = bytearray(path.read_bytes())
    start = data.index(after) + len(after) + skip
    data[start : start + len(new)] = new
    path.write_bytes(data)
    refused(path, cause, opyard.Error)


def test_a_file_that_stops_anywhere(tmp_path):
    path = write(tmp_path / "model.gguf", KEYS | {"names": ["a", "bc"]}, MORE, alignment=1)
    checkpoint, data = opyard.Checkpoint(path), path.read_bytes()
    for size in range(len(data) - 1, 0, -3):
        path.write_bytes(data[:size])
        refused(path, "truncated")
    with pytest.raises(opyard.ArgumentError, match="truncated after it was opened"):
        checkpoint.weight(UP)
    path.write_bytes(b"")
    refused(path, "is empty")
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(path, "Git LFS")


def test_limits(tmp_path, monkeypatch):
    path = tmp_path / "model.gguf"
    for counts, things in ((2**16 + 1, 0), "tensors"), ((0, 2**16 + 1), "keys"):
        path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + bytes(2**21))
        refused(path, f"65,537 {things}, but the limit is 65,536")
    write(path, KEYS | byte_vocabulary())
    monkeypatch.setattr(header, "MAX_ITEMS", 300)
    refused(path, "limit of 300 items in all")
    monkeypatch.setattr(header, "MAX_HEADER_BYTES", 1000)
    refused(path, "limit of 1,000 bytes")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"llama.context_length": None}, "lacks the key llama.context_length"),
        ({"llama.block_count": 10**9}, "block_count is 1000000000, but must be .* from 1 to 3"),
        ({"llama.attention.head_count": [2, 4]}, "head_count is an array"),
        ({"llama.rope.freq_base": float("nan")}, "freq_base is nan"),
        ({"llama.rope.scaling.type": "longrope"}, "'longrope', but must be none, linear or yarn"),
        ({"llama.attention.causal": False}, "causal is False"),
        ({"llama.expert_count": 2, "llama.expert_used_count": 3}, "expert_used_count is 3"),
    ],
)
def test_keys_are_refused_by_their_own_names(tmp_path, keys, cause):
    refused(write(tmp_path / "model.gguf", KEYS | keys, MORE), cause, opyard.Error)


def test_what_holds_no_known_model(tmp_path):
    path = tmp_path / "model.gguf"
    refused(write(path, architecture="mamba"), "architecture is 'mamba'", opyard.UnsupportedError)
    refused(write(path, tensors={}), "holds no model")
    queries = {"blk.0.attn_q.weight": ("F32", np.zeros((33, 4), np.uint8))}
    refused(write(path, tensors=TENSORS | queries), r"attn_q.weight has shape \[33, 1\]")
    with pytest.raises(opyard.ArgumentError, match="GGUF model is named by its file"):
        opyard.Checkpoint(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", ["mixtral", "deepseek_v3"])
def test_fuzzed_headers(tmp_path, for_all, family):
    """Whatever is damaged, the model runs or an error of ours says why not."""
    model = tiny_models.build(family, vocab_size=259, max_position_embeddings=32).float()
    vocabulary = byte_vocabulary()
    sound = save_gguf(tmp_path / "sound.gguf", model, lambda name: "Q4_0", vocabulary)
    data, path = sound.read_bytes(), tmp_path / "model.gguf"
    values, tensors = header.read_header(sound)
    end = min(tensor.offset for tensor in tensors)
    # Most of a header is names and tokens, so half of the damage goes just after a name.
    names = [*values, *(tensor.name for tensor in tensors)]
    ends = st.sampled_from([data.index(name.encode()) + len(name) for name in names])
    places = st.integers(0, end) | st.builds(int.__add__, ends, st.sampled_from([0, 4, 12, 20]))
    numbers = st.sampled_from([0, 1, 2, 3, 8, 12, 31, 64, 2**20, 2**31 - 1, 2**32 - 1])
    patches = st.binary(min_size=1, max_size=8) | numbers.map(lambda value: number(value, 4))

    def check(edits):
        damaged = bytearray(data)
        for place, patch in edits:
            damaged[place : place + len(patch)] = patch
        path.write_bytes(damaged)
        try:
            llm = opyard.LLM(path, max_context=16)
            llm.logits([1, 2])
            tokenizer_of(opyard.Checkpoint(path), path).encode("ab c")
        except opyard.Error as error:
            assert error.__cause__ is None, "a check of ours must name the cause"

    for_all(st.lists(st.tuples(places, patches), min_size=1, max_size=2), check, times=3)

"""Every family from a GGUF file, against transformers with the weights that `gguf` dequantises."""

import copy
import itertools

import pytest
import torch

import opyard
from opyard._checkpoints.gguf.config import ARCHITECTURES

from .. import gguf_models, tiny_models
from ..gguf_files import QUANTIZED_TYPES, TENSORS
from ..gguf_models import save_gguf
from . import cases
from .comparison import assert_same_logits

PREFILL = {"ways": ["prefill"]}
NO_WINDOW = {"use_sliding_window": False}
YARN = {"rope_parameters": cases.YARN | {"mscale": 0.7, "mscale_all_dim": 0.7}}
# The cases that GGUF can describe, each with the settings that it cannot taken out.
CHANGES = {
    **{case: {} for case in ("llama", "mistral", "mixtral", "qwen3", "olmoe")},
    **{case: {} for case in ("granite", "granitemoe", "glm4_moe")},
    "gpt_oss": {"swiglu_limit": 7.0},
    "qwen2": NO_WINDOW,
    "qwen2_moe": NO_WINDOW,
    "qwen3_moe": NO_WINDOW | {"mlp_only_layers": []},
    "llama-biases": {},
    "deepseek_v2": YARN | {"n_group": 1, "topk_group": 1},
    "deepseek_v2-groups": {},
    "deepseek_v3": YARN,
}
WIDE = dict(hidden_size=256, intermediate_size=256, initializer_range=0.06)


def build(case, dtype=torch.float16, **more):
    settings = cases.CASES[case] | CHANGES[case] | {"max_position_embeddings": 256} | more
    return tiny_models.build(case.partition("-")[0], dtype, **copy.deepcopy(settings)).float()


def test_every_architecture_has_a_case():
    families = {case.partition("-")[0] for case in CHANGES}
    found = {gguf_models.ARCHITECTURES.get(name, name.replace("_", "")) for name in families}
    assert found >= set(ARCHITECTURES)


@pytest.mark.parametrize("case", CHANGES)
def test_families(tmp_path, device, case):
    model, types = build(case), itertools.cycle(["Q8_0", "Q4_0", "Q5_0", "Q4_1", "IQ4_NL"])
    path = save_gguf(tmp_path / "model.gguf", model, lambda name: next(types))
    assert_same_logits(path, model, device, **PREFILL)


@pytest.mark.parametrize(
    ("case", "options"),
    [("mixtral", "fused"), ("llama-biases", "fused"), ("deepseek_v3", "whole_kv_b")],
)
def test_other_layouts(tmp_path, device, case, options):
    model = build(case)
    path = save_gguf(tmp_path / "model.gguf", model, lambda name: "Q8_0", **{options: True})
    assert_same_logits(path, model, device, **PREFILL)


def test_the_halves_of_kv_b_in_blocks(tmp_path, device):
    model = build("deepseek_v3", qk_nope_head_dim=64)
    path = save_gguf(tmp_path / "m.gguf", model, lambda name: "Q4_0" if "_b." in name else "F16")
    assert_same_logits(path, model, device, **PREFILL)


def test_every_type_in_one_split_model(tmp_path, device):
    model, types = build("mixtral", torch.bfloat16, **WIDE), itertools.cycle(QUANTIZED_TYPES)
    save_gguf(tmp_path / "model.gguf", model, lambda name: next(types), split_max_tensors=10)
    assert_same_logits(tmp_path / "model-00001-of-00003.gguf", model, device)


def test_experts_whose_gate_is_floats(tmp_path):
    model = build("olmoe")
    path = save_gguf(tmp_path / "m.gguf", model, lambda name: "F16" if "gate" in name else "Q8_0")
    with pytest.warns(UserWarning, match="experts are dequantised"):
        assert_same_logits(path, model, "cpu", **PREFILL)


@pytest.mark.parametrize(
    ("trained", "type_name"),
    [
        (torch.float16, "F16"),
        (torch.float16, "F32"),
        (torch.bfloat16, "F16"),
        (torch.bfloat16, "BF16"),
    ],
)
def test_floats_keep_their_values(tmp_path, trained, type_name):
    model = build("qwen3_moe", trained)
    path = save_gguf(tmp_path / "model.gguf", model, lambda name: type_name)
    checkpoint = opyard.Checkpoint(path)
    assert checkpoint.dtype == trained
    assert torch.equal(checkpoint.weight("lm_head").float(), model.lm_head.weight)
    assert_same_logits(path, model, "cpu", **PREFILL)


@pytest.mark.parametrize("type_name", ["Q4_0", "Q4_K", "Q6_K", "Q8_0", "IQ4_XS"])
def test_the_common_types_take_little_more_memory_than_disk(tmp_path, device, type_name):
    model = build("mixtral", **WIDE, num_hidden_layers=1, vocab_size=512, num_key_value_heads=2)
    path = save_gguf(tmp_path / "model.gguf", model, lambda name: type_name)
    assert opyard.LLM(path, device).weight_bytes <= 1.1 * path.stat().st_size


def test_layers_for_speculative_decoding_are_left_out(tmp_path):
    model = build("glm4_moe", num_hidden_layers=3)
    keys = {"glm4moe.nextn_predict_layers": 1}
    path = save_gguf(tmp_path / "model.gguf", model, lambda name: "F16", keys)
    del model.model.layers[2]
    assert_same_logits(path, model, "cpu", **PREFILL)


def test_what_has_no_place_in_the_model(tmp_path, monkeypatch):
    write = gguf_models.write

    def with_one_more(path, keys, tensors, architecture):
        extra = {"blk.0.attn_gate.weight": TENSORS["token_embd.weight"]}
        return write(path, keys, tensors | extra, architecture)

    monkeypatch.setattr(gguf_models, "write", with_one_more)
    path = save_gguf(tmp_path / "model.gguf", build("llama"), lambda name: "F16")
    with pytest.raises(opyard.ArgumentError, match=r"no place for blk\.0\.attn_gate\.weight"):
        opyard.LLM(path)

"""Pickled models, and the folders that `opyard quantize` wrote.

A pickled model holds transformers' own objects, which only the version that wrote them is sure to
run. Our layers in it are therefore also tested alone, which works with any version.
"""

import pickle
import types
from importlib.util import find_spec

import pytest
import torch
import transformers

import opyard

from .files import STORED, assert_same_result, assert_same_state, load

# A model's logits have passed through about ten roundings, and torch's differ between CPUs.
MODEL_ROUNDINGS = 3

pytestmark = pytest.mark.needs(
    "fused_experts", "wna16_gemm", "rms_norm", "topk_softmax", "grouped_topk"
)


class WithoutTransformers(pickle.Unpickler):
    """Makes each of transformers' objects a plain module that holds the same attributes."""

    def find_class(self, module, name):
        if module.startswith("transformers."):
            return torch.nn.Module
        return super().find_class(module, name)


def renew_attention(model):
    """With the optional package `kernels`, transformers' attention needs attributes of its own."""
    for layer in model.model.layers:
        stored = layer.self_attn
        layer.self_attn = type(stored)(stored.config, stored.layer_idx).eval()
        layer.self_attn._modules.update(stored._modules)


def assert_same_logits(model, result):
    assert_same_result(model(result["tokens"]).logits, result["logits"], MODEL_ROUNDINGS)


@pytest.mark.parametrize("name", ["qwen3_moe", "deepseek_v3"])
def test_our_layers_in_a_pickled_model(name, cpu_level):
    unpickling = types.SimpleNamespace(__name__="pickle", Unpickler=WithoutTransformers)
    model = load(f"models/{name}.model.pt", pickle_module=unpickling)
    layers = load(f"models/{name}.result.pt")["layers"]
    assert {"model.norm", "model.layers.0.mlp.gate", "model.layers.0.mlp.experts"} <= set(layers)
    for layer, recorded in layers.items():
        output = model.get_submodule(layer)(*recorded["inputs"])
        if isinstance(output, tuple):  # a router's, whose logits come from torch
            _, weights, ids = recorded["output"]
            torch.testing.assert_close(output[1:], (weights, ids), rtol=0.02, atol=0)
        else:
            assert_same_result(output, recorded["output"])
    with pytest.raises(opyard.UnsupportedError, match="save_pretrained"):
        model.save_pretrained("unused")


@pytest.mark.parametrize("name", ["qwen3_moe", "deepseek_v3", "registered"])
def test_a_pickled_model(name, cpu_level):
    result = load(f"models/{name}.result.pt")
    if transformers.__version__ != result["transformers"]:
        pytest.skip(f"it holds objects of transformers {result['transformers']}")
    if name == "registered":
        opyard.register_experts(4, 32)
    model = load(f"models/{name}.model.pt")
    if find_spec("kernels"):
        renew_attention(model)
    assert_same_logits(model, result)


@pytest.mark.parametrize("name", ["moe", "moe_all_layers_int8", "dense"])
def test_a_folder(name, cpu_level):
    model = opyard.load_model(STORED / "folders" / name)
    assert_same_logits(model, load(f"folders/{name}.result.pt"))


def test_a_models_state_dict():
    name = "folders/moe_all_layers_int8"
    state, result = load(f"{name}.state.pt"), load(f"{name}.result.pt")
    model = opyard.load_model(STORED / name)
    assert_same_state(model.state_dict(), state)
    model.load_state_dict({key: torch.zeros_like(tensor) for key, tensor in state.items()})
    assert not model(result["tokens"]).logits.any()
    model.load_state_dict(state)
    assert_same_logits(model, result)

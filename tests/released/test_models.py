"""Pickled models, and the folders that `opyard quantize` wrote.

A pickled model holds transformers' own objects, which only the version that wrote them is sure to
run. Our layers in it are therefore also tested alone, which works with any version.
"""

import json
import pickle
import types
from importlib.util import find_spec

import pytest
import torch
import transformers

import opyard
from opyard._checkpoints.saving.ownership import ownership

from .files import STORED, assert_same_result, assert_same_state, load, stored_names

# A model's logits have passed through about ten roundings, and torch's differ between CPUs.
MODEL_ROUNDINGS = 3
MODELS = stored_names("models", ".model.pt")
FOLDERS = stored_names("folders", ".result.pt")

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


@pytest.mark.parametrize("name", [name for name in MODELS if "registered" not in name])
def test_our_layers_in_a_pickled_model(name, cpu_level):
    unpickling = types.SimpleNamespace(__name__="pickle", Unpickler=WithoutTransformers)
    model = load(f"{name}.model.pt", pickle_module=unpickling)
    layers = load(f"{name}.result.pt")["layers"]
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


@pytest.mark.parametrize("name", MODELS)
def test_a_pickled_model(name, cpu_level):
    result = load(f"{name}.result.pt")
    if transformers.__version__ != result["transformers"]:
        pytest.skip(f"it holds objects of transformers {result['transformers']}")
    if "registered" in name:
        opyard.register_experts(4, 32)
    model = load(f"{name}.model.pt")
    if find_spec("kernels"):
        renew_attention(model)
    assert_same_logits(model, result)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder(name, cpu_level):
    model = opyard.load_model(STORED / name)
    assert_same_logits(model, load(f"{name}.result.pt"))


@pytest.mark.needs(*json.loads((STORED / "0.2.0/trace.json").read_text()))
@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_in_the_runner(name):
    result = load(f"{name}.result.pt")
    llm = opyard.LLM(STORED / name, activations=None, cache_tokens=256)
    expected = result["logits"][0]
    logits = llm.logits(result["tokens"][0].tolist())
    assert_same_result(logits.to(expected.dtype), expected, MODEL_ROUNDINGS)


@pytest.mark.parametrize("name", [name for name in FOLDERS if not name.startswith("0.1.0")])
def test_quantize_knows_a_folder_as_its_own(name):
    """It replaces no other folder. `cli/test_folder.py` tests those of 0.1.0, with no record."""
    ours, _ = ownership(STORED / name, [])
    assert ours == {path.name for path in (STORED / name).iterdir()}


@pytest.mark.parametrize("name", stored_names("folders", ".state.pt"))
def test_a_models_state_dict(name):
    state, result = load(f"{name}.state.pt"), load(f"{name}.result.pt")
    model = opyard.load_model(STORED / name)
    assert_same_state(model.state_dict(), state)
    model.load_state_dict({key: torch.zeros_like(tensor) for key, tensor in state.items()})
    assert not model(result["tokens"]).logits.any()
    model.load_state_dict(state)
    assert_same_logits(model, result)

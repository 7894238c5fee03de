"""Pickles and `state_dict`s of `Experts` and `Linear`."""

import pickle

import pytest
import torch

import opyard

from .files import STORED, assert_same_result, assert_same_state, load, stored_names

pytestmark = [
    pytest.mark.needs("fused_experts", "wna16_gemm"),
    pytest.mark.parametrize("variant", stored_names("modules", ".module.pt")),
]


def assert_works_as_released(module, variant):
    result = load(f"{variant}.result.pt")
    assert_same_result(module(*result["inputs"]), result["output"])
    assert_same_state(module.state_dict(), load(f"{variant}.state.pt"))


def keywords_of(variant):
    """What the module was built with, apart from its tensors."""
    if variant.startswith("0.1.0"):  # it recorded them in the name alone
        return {"bit": 8 if "int8" in variant else 4, "slot": 31 if "slot31" in variant else None}
    return load(f"{variant}.result.pt")["keywords"]


def blank_projection(state, prefix=""):
    """Its weights by name, its bias and its order."""
    stored = {k.removeprefix(prefix): t for k, t in state.items() if k.startswith(prefix)}
    weights = {name: torch.zeros_like(t) for name, t in stored.items() if name != "format"}
    if "order" in stored:
        weights["order"] = stored["order"].sort().values
    return weights, weights.pop("bias", None), weights.pop("order", None)


def blank_module(variant, state):
    """A module that this state fits, built as a user would build it before loading."""
    keywords = keywords_of(variant)
    if "/linear" in variant:
        weights, bias, order = blank_projection(state)
        return opyard.Linear(weights, bias, order=order, **keywords)
    for name in "gate_up", "down":
        names = name, f"{name}_bias", f"{name}_order"
        keywords |= zip(names, blank_projection(state, f"{name}."), strict=True)
    return opyard.Experts(**keywords)


def test_a_pickle_runs(variant, cpu_level):
    module = load(f"{variant}.module.pt")
    assert type(module) is (opyard.Linear if "/linear" in variant else opyard.Experts)
    assert_works_as_released(module, variant)


def test_a_pickle_opens_as_a_whole_module(variant):
    module = load(f"{variant}.module.pt")
    state = load(f"{variant}.state.pt")
    blank = blank_module(variant, state)
    assert repr(module) == repr(blank)
    for option in "activations", "batch_invariant":  # the result alone may not show these
        assert getattr(module, option) == getattr(blank, option)
    module.load_state_dict(state)
    assert_works_as_released(pickle.loads(pickle.dumps(module)), variant)


def test_a_pickle_opens_with_its_classes_alone_allowed(variant):
    """torch matches an allowed class by its `__module__`, which must stay as the file has it."""
    module = load(f"{variant}.module.pt")
    with torch.serialization.safe_globals([type(part) for part in module.modules()]):
        guarded = torch.load(STORED / f"{variant}.module.pt", weights_only=True)
    assert_works_as_released(guarded, variant)


def test_a_state_dict_loads(variant):
    state = load(f"{variant}.state.pt")
    module = blank_module(variant, state)
    module.load_state_dict(state)
    assert_works_as_released(module, variant)

"""Pickles and `state_dict`s of `Experts` and `Linear`."""

import pickle

import pytest
import torch

import opyard

from .files import STORED, assert_same_result, assert_same_state, load

VARIANTS = sorted(path.name.split(".")[0] for path in STORED.glob("modules/*.module.pt"))

pytestmark = [
    pytest.mark.needs("fused_experts", "wna16_gemm"),
    pytest.mark.parametrize("variant", VARIANTS),
]


def assert_works_as_released(module, variant):
    result = load(f"modules/{variant}.result.pt")
    assert_same_result(module(*result["inputs"]), result["output"])
    assert_same_state(module.state_dict(), load(f"modules/{variant}.state.pt"))


def blank_module(variant, state):
    """A module that this state fits, built as a user would build it before loading."""
    blank = {key: torch.zeros_like(tensor) for key, tensor in state.items()}
    for key in blank:
        if key.endswith("order"):
            blank[key] = state[key].sort().values

    def weights(prefix):
        return tuple(blank.get(prefix + name) for name in ("qweight", "scales", "qzeros"))

    bit = 8 if "int8" in variant else 4
    slot = 31 if "slot31" in variant else None
    if variant.startswith("linear"):
        order = blank.get("order")
        return opyard.Linear(weights(""), blank.get("bias"), bit, slot=slot, order=order)
    orders = {f"{name}_order": blank.get(f"{name}.order") for name in ("gate_up", "down")}
    return opyard.Experts(weights("gate_up."), weights("down."), bit, slot=slot, **orders)


def test_a_pickle_runs(variant, cpu_level):
    module = load(f"modules/{variant}.module.pt")
    assert type(module) is (opyard.Linear if variant.startswith("linear") else opyard.Experts)
    assert_works_as_released(module, variant)


def test_a_pickle_opens_as_a_whole_module(variant):
    module = load(f"modules/{variant}.module.pt")
    state = load(f"modules/{variant}.state.pt")
    assert repr(module) == repr(blank_module(variant, state))
    module.load_state_dict(state)
    assert_works_as_released(pickle.loads(pickle.dumps(module)), variant)


def test_a_pickle_opens_with_its_classes_alone_allowed(variant):
    """torch matches an allowed class by its `__module__`, which must stay as the file has it."""
    module = load(f"modules/{variant}.module.pt")
    with torch.serialization.safe_globals([type(part) for part in module.modules()]):
        guarded = torch.load(STORED / f"modules/{variant}.module.pt", weights_only=True)
    assert_works_as_released(guarded, variant)


def test_a_state_dict_loads(variant):
    state = load(f"modules/{variant}.state.pt")
    module = blank_module(variant, state)
    module.load_state_dict(state)
    assert_works_as_released(module, variant)

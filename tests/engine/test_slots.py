"""`LLM(slots=...)`: a chosen kernel serves every call of its operator."""

import re

import pytest
import torch

import opyard
from opyard._engine.graphs import DecodeGraphs
from opyard._models.slots import Slots

from ..models.cases import save_case
from ..targets import platform_of
from ..user_kernels import register_references

pytestmark = pytest.mark.usefixtures("empty_slots")

PROMPTS = [[1, 2, 3, 4, 5], [6, 7]]
SAMPLERS = {"sample", "apply_penalties"}


def operators_called_by(folder, bit):
    """As the refusal of an operator that no model calls lists them."""
    with pytest.raises(opyard.ArgumentError, match="moe_sum would never be called") as refusal:
        opyard.LLM(folder, bit=bit, slots={"moe_sum": 0})
    return set(re.findall(r"\w+", str(refusal.value).partition("layers call")[2]))


@pytest.mark.parametrize(
    ("case", "bit"),
    [("llama", 4), ("olmoe", None), ("qwen2_moe", 4), ("deepseek_v2-groups", 4), ("glm4_moe", 4)],
)
def test_every_call_goes_to_the_chosen_slot(tmp_path, monkeypatch, case, bit):
    save_case(tmp_path, case)
    expected = opyard.LLM(tmp_path, bit=bit, activations=None).logits(PROMPTS[0])
    called = operators_called_by(tmp_path, bit)
    calls = register_references({*called, "pack_weights"})
    llm = opyard.LLM(tmp_path, bit=bit, slots=dict.fromkeys(called, 1))
    assert llm.activations is None

    run, unchosen = opyard._operators.run, set()

    def run_and_note(number, values, slot, *rest):
        if slot != 1:
            unchosen.add(opyard.operators()[number])
        return run(number, values, slot, *rest)

    monkeypatch.setattr(opyard._operators, "run", run_and_note)
    llm.generate(PROMPTS, max_tokens=2, repetition_penalty=1.1)
    assert calls.keys() - {"pack_weights"} == called
    assert unchosen == SAMPLERS - called
    assert (llm.logits(PROMPTS[0]) - expected).norm() < 0.01 * expected.norm()


def test_no_decode_step_is_replayed_without_it(model_folder):
    layers, steps = 2, 6
    calls = register_references(["paged_attention"], capturable=True)
    llm = opyard.LLM(model_folder, activations=None, slots={"paged_attention": 1})
    [result] = llm.generate(PROMPTS[:1], max_tokens=steps, ignore_eos=True)
    assert calls["paged_attention"] == layers * steps
    plain = opyard.LLM(model_folder, activations=None)
    assert [result] == plain.generate(PROMPTS[:1], max_tokens=steps, ignore_eos=True)


def test_a_tied_embedding_is_held_apart_from_a_head_of_another_slot(tmp_path):
    save_case(tmp_path, "llama")
    calls = register_references(["pack_weights", "quantized_linear"])
    expected = opyard.LLM(tmp_path, bit=8, activations=None).logits(PROMPTS[0])
    found = opyard.LLM(tmp_path, bit=8, slots={"quantized_linear": 1}).logits(PROMPTS[0])
    assert calls["quantized_linear"] == 2 * 4 + 1
    assert (found - expected).norm() < 0.03 * expected.norm()


def test_a_graph_is_captured_only_if_every_chosen_kernel_allows_it():
    register_references(["rms_norm"], capturable=True)
    register_references(["linear"])
    assert Slots({"rms_norm": 1, "linear": 0}, "cpu").are_capturable
    assert not Slots({"rms_norm": 1, "linear": 1}, "cpu").are_capturable
    assert not Slots({"rms_norm": 31}, "cpu").are_capturable


@pytest.mark.parametrize("capturable", [False, True])
def test_every_step_runs_it_on_any_device(model_folder, device, capturable):
    """The count is on the device, so a graph's replay adds to it too."""
    steps, runs = 5, torch.zeros((), device=device)
    place = {"platform": platform_of(device), "slot": 1}

    @opyard.register_kernel("rms_norm", **place, capturable=capturable)
    def pass_on(**arguments):
        opyard.rms_norm(**arguments)
        runs.add_(1)

    llm = opyard.LLM(model_folder, device, slots={"rms_norm": 1})
    llm.generate(PROMPTS, max_tokens=steps, ignore_eos=True)
    assert runs >= steps
    assert capturable or not isinstance(llm._engine.graphs, DecodeGraphs)


@pytest.mark.parametrize(
    ("slots", "error", "message"),
    [
        (1, opyard.ArgumentError, "expected a dict"),
        ({"rmsnorm": 1}, opyard.ArgumentError, "'rmsnorm' is not an operator"),
        ({"rms_norm": "1"}, opyard.ArgumentError, "rms_norm: expected an integer"),
        ({"rms_norm": 2}, opyard.UnsupportedError, "rms_norm has no slot 2 on cpu; it has 0"),
        ({"quantized_linear": 1}, opyard.UnsupportedError, "pack_weights has no slot 1"),
        ({"linear": 0}, opyard.ArgumentError, "linear would never be called"),
    ],
)
def test_a_bad_choice_is_refused(model_folder, slots, error, message):
    register_references(["quantized_linear"])
    with pytest.raises(error, match=f"^LLM: slots: {message}"):
        opyard.LLM(model_folder, slots=slots)

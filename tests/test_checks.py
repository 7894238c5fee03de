"""The tests' own checks, each of which must see an error that is planted for it."""

import pytest
import torch

import opyard
from generate.operators import load_operators

from . import drawn_calls
from .harness import Refused, check, reference, run
from .ops import (
    test_pack_weights,
    test_properties,
    test_quantized_experts,
    test_quantized_linear,
    test_rms_norm,
)
from .targets import SPECS, Target

SEEDS = range(12)


def on_the_cpu(operator):
    if 0 not in opyard.slots(operator, "cpu"):
        pytest.skip(f"this build has no CPU kernel of {operator}")
    return Target(operator, "cpu", torch.device("cpu"), 0)


@pytest.mark.parametrize("on_the_host", [True, False], ids=["cpu", "gpu"])
@pytest.mark.parametrize(
    ("cases", "sizes"),
    [
        (test_quantized_experts, (2, 3, 2, 128, 1152, (128, 128))),
        (test_quantized_experts, (1, 12, 8, 128, 384, (128, 128))),
        (test_quantized_linear, (1, 200, 256)),
    ],
    ids=["experts", "lone token", "linear"],
)
def test_a_small_output_that_is_1_percent_too_large(cases, sizes, on_the_host):
    exact = reference(cases.OPERATOR, cases.layer(*sizes))["out"]
    cases.assert_right(exact.bfloat16(), exact, on_the_host)
    with pytest.raises(AssertionError):
        cases.assert_right((1.01 * exact).bfloat16(), exact, on_the_host)


@pytest.mark.parametrize("operator", ["quantized_linear", "quantized_experts"])
def test_drawn_calls_see_1_5_percent_even_within_a_gpus_margin(operator, monkeypatch):
    def with_gain(target, operator, arguments):
        found = run(target, operator, arguments)
        if found["out"].dtype == torch.bfloat16:  # the other dtypes would make it easy
            found["out"] = (1.015 * found["out"].double()).bfloat16()
        return found

    monkeypatch.setattr(test_properties, "rounds_inside", lambda target: True)
    monkeypatch.setattr(test_properties, "run", with_gain)
    with pytest.raises(AssertionError, match=r"^out: "):
        test_properties.test_valid_calls_match_the_reference(on_the_cpu(operator), SEEDS)


@pytest.mark.parametrize(
    ("test", "runner"),
    [
        (test_properties.test_valid_calls_match_the_reference, "run"),
        (test_properties.test_garbage_stays_in_bounds, "run_once"),
    ],
)
def test_a_slot_that_refuses_every_draw(test, runner, monkeypatch):
    def refuse(*arguments):
        raise Refused("the slot refuses it")

    monkeypatch.setattr(test_properties, runner, refuse)
    with pytest.raises(AssertionError, match="only 0 of"):
        test(on_the_cpu("moe_sum"), range(2))


def calls_made_by(test, runner, operator, monkeypatch):
    calls, original = [], getattr(test_properties, runner)

    def record(target, operator, arguments):
        calls.append(arguments)
        return original(target, operator, arguments)

    monkeypatch.setattr(test_properties, runner, record)
    test(on_the_cpu(operator), SEEDS)
    return calls


def test_the_default_draws_have_every_format(monkeypatch):
    test = test_properties.test_valid_calls_match_the_reference
    calls = calls_made_by(test, "run", "quantized_experts", monkeypatch)
    for name in "gate_up", "down":
        formats = {call[name].format for call in calls if call["out"].numel()}
        assert len(formats) == min(len(SEEDS), len(opyard.formats()))


@pytest.mark.parametrize(
    ("operator", "names"),
    [
        ("paged_attention", ["block_table", "seq_lens", "cu_seqlens_q"]),
        ("fused_qk_norm_rope_cache", ["positions", "slot_mapping"]),
    ],
)
def test_the_default_draws_put_garbage_in_every_kind_of_index(operator, names, monkeypatch):
    test = test_properties.test_garbage_stays_in_bounds
    calls = calls_made_by(test, "run_once", operator, monkeypatch)
    huge = test_properties.GARBAGE[test_properties.GARBAGE.double().abs() >= 2**16]
    for name in names:
        assert any(torch.isin(call[name].long(), huge).any() for call in calls), name


@pytest.mark.parametrize(
    "test",
    [
        test_pack_weights.test_packed_weights_hold_all_and_are_hardly_larger,
        test_pack_weights.test_an_order_out_of_range_harms_no_other_channel,
    ],
)
def test_packing_that_writes_nothing(test, monkeypatch):
    target, pack_weights = on_the_cpu("pack_weights"), opyard.pack_weights

    def write_elsewhere(packed, **arguments):
        return pack_weights(packed=torch.empty_like(packed), **arguments)

    monkeypatch.setattr(opyard, "pack_weights", write_elsewhere)
    with pytest.raises(AssertionError):
        test(target)


def write_past_the_end(out, **others):
    out.as_strided([1], [1], out.storage_offset() + out.shape[0] * out.stride(0)).zero_()


def write_between_rows(out, **others):
    out.as_strided([1], [1], out.storage_offset() + out.shape[1]).zero_()


def write_to_an_input(weight, **others):
    weight[0] += 1


def vary(out, **others):
    out.view(torch.int16).bitwise_xor_(torch.randint(2, out.shape))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (write_past_the_end, "wrote to out, or past it"),
        (write_between_rows, "wrote to out, or past it"),
        (write_to_an_input, "wrote to weight"),
        (vary, "out differs"),
    ],
)
def test_a_faulty_kernel(fault, message, monkeypatch):
    target, rms_norm = on_the_cpu("rms_norm"), opyard.rms_norm

    def faulty(**arguments):
        rms_norm(**arguments)
        fault(**arguments)

    monkeypatch.setattr(opyard, "rms_norm", faulty)
    arguments = test_rms_norm.example() | {"out": torch.empty(3, 50).bfloat16()[:, :40]}
    with pytest.raises(AssertionError, match=message):
        check(target, "rms_norm", arguments)


def test_a_kept_reference_follows_the_arguments_and_not_its_callers():
    arguments = test_rms_norm.example()
    first = reference("rms_norm", arguments)["out"]
    reference("rms_norm", arguments)["out"].zero_()
    assert torch.equal(reference("rms_norm", arguments)["out"], first)
    assert not torch.equal(reference("rms_norm", arguments | {"eps": 1.0})["out"], first)
    arguments["weight"] *= 2
    assert torch.equal(reference("rms_norm", arguments)["out"], 2 * first)


RARE_FEATURES = """
summary: It has what few operators have.
meaning: None.
inputs:
  codes: {dtype: [fp8, int8], shape: "T, H", strided: true, rules: [codes.stride(0) % 2 == 0]}
updates:
  state: {dtype: floats, shape: "T, H", optional: true, positional: true}
attributes:
  action:
    type: enum
    choices: [keep, add]
    rules: [action == "keep" or state is not None]
  seed: {type: int64, default: 0, since: 2}
"""


def test_draws_cover_what_few_operators_have(tmp_path, monkeypatch):
    (tmp_path / "ops/rare").mkdir(parents=True)
    (tmp_path / "ops/rare/op.yaml").write_text(RARE_FEATURES)
    monkeypatch.setitem(SPECS, "rare", load_operators(tmp_path)["rare"])
    draws = [drawn_calls.Draw("rare", seed) for seed in range(40)]

    def faults_of(call):
        return call["codes"].stride(0) % 2 == 1, call["action"] == "add" and call["state"] is None

    valid = [draw.arguments() for draw in draws]
    assert set(map(faults_of, valid)) == {(False, False)}
    assert {call["action"] for call in valid} == {"keep", "add"}
    assert len({call["codes"].dtype for call in valid}) == 3
    invalid = filter(None, (draw.breaking_a_rule() for draw in draws))
    assert set(map(faults_of, invalid)) == {(True, False), (False, True)}

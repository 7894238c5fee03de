"""Run by test_growth.py, in a build that has `blend`."""

import pytest
import torch

import opyard
import opyard.torch_ops


def tensors(rows=2):
    codes = torch.tensor([-128, 5], dtype=torch.int8).repeat(rows, 1)
    return codes, torch.ones(rows, 2), torch.zeros(rows, dtype=torch.int64)


@pytest.mark.parametrize("slot", [0, 31])
@pytest.mark.parametrize("call", [opyard.blend, torch.ops.opyard.blend])
def test_defaults_and_keywords(call, slot):
    codes, totals, seeds = tensors()
    call(codes, totals, seeds, slot=slot)
    assert (totals[0].tolist(), seeds.tolist()) == ([-127, 6], [0, 0])
    call(codes, totals, seeds, action="subtract", seed=2**63 - 1, limit=100, gain=2, slot=slot)
    assert (totals[0].tolist(), seeds.tolist()) == ([100, -4], [2**63 - 1] * 2)


def test_functional_under_compile():
    codes, totals, _ = tensors()
    blend = torch.compile(opyard.functional.blend, backend="aot_eager", fullgraph=True)
    assert blend(codes, totals, action="subtract", seed=2**40, gain=2.0).tolist() == [2**40] * 2
    assert totals[1].tolist() == [257, -9]


def test_a_kernel_refuses_an_argument_that_it_does_not_know():
    codes, totals, seeds = tensors()
    with pytest.raises(opyard.UnsupportedError, match=r"extra: .* its default .* slot 31 can"):
        opyard.blend(codes, totals, seeds, extra=torch.ones(2))
    assert totals.eq(1).all()
    opyard.blend(codes, totals, seeds, extra=torch.ones(2), slot=31)
    assert totals[0].tolist() == [-126, 7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": "divide"}, "action: 'divide' is not one of add, subtract"),
        ({"action": "add\0"}, "action: expected a name"),
        ({"action": 0}, "action: expected a name, got int"),
        ({"seed": 2**63}, "seed: does not fit in 64 bits"),
        ({"seed": -1, "action": "subtract"}, "seed: needs seed >= 0 or .*, got seed = -1"),
        ({"limit": 0}, "limit: needs limit is None or limit > 0, got limit = 0"),
        ({"gain": None}, "gain: expected a number"),
        ({"eights": torch.empty(2, dtype=torch.float8_e8m0fnu)}, "eights: its dtype is float8_e8m"),
        ({"totals": torch.ones(2, 3)[:, :2]}, "totals: its strides must be multiples of 8 bytes"),
        (
            {"totals": torch.ones(2, 66)[:, :2]},
            r"totals: .* far apart, got totals.stride\(0\) = 66",
        ),
        ({"totals": torch.ones(2).expand(2, 2)}, "totals: its strides make its own elements"),
    ],
)
def test_refusals(changes, message):
    arguments = dict(zip(("codes", "totals", "seeds"), tensors(), strict=True))
    with pytest.raises(opyard.ArgumentError, match=f"^blend: {message}"):
        opyard.blend(**arguments | changes)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_fp8_tensors(dtype):
    codes, totals, seeds = tensors()
    opyard.blend(codes, totals, seeds, eights=torch.empty(2, dtype=dtype))
    assert totals[0].tolist() == [-127, 6]


def test_the_workspace_for_any_batch():
    small, large = (opyard.workspace_size("blend", *tensors(rows), gain=2.0) for rows in (3, 9))
    assert small > large
    assert opyard.max_workspace_size("blend", *tensors(9), gain=2.0) == small
    assert opyard.max_workspace_size("blend", *tensors(2)) == large
    with pytest.raises(opyard.ArgumentError, match=r"^blend: the batch is 1048577, but"):
        opyard.max_workspace_size("blend", *tensors(2**20 + 1))


def test_a_format_that_was_left_out():
    assert opyard.formats() == ["int8"]
    weights = torch.zeros(1, 64, 32, dtype=torch.uint8), torch.ones(1, 64, 1).half()
    opyard.functional.pack_weights(*weights, format="int8")
    with pytest.raises(opyard.UnsupportedError, match="int4 is not in this build; add it to OPY"):
        opyard.functional.pack_weights(*weights, format="int4")

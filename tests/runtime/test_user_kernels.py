"""`opyard.register_kernel`, and the ways to reach what it registered."""

import json
import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import opyard

from ..programs import attempt, output
from ..targets import ROOT
from ..user_kernels import register_references

pytestmark = [pytest.mark.needs("rms_norm", "linear"), pytest.mark.usefixtures("empty_slots")]

KERNELS = """
import opyard

@opyard.register_kernel("rms_norm", platform="cpu", slot=2)
def rms_norm(input, weight, eps, out):
    if input.shape[-1] > 8000:
        raise opyard.UnsupportedError("its rows are too long")
    x = input.double()
    out.copy_(x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight * {factor})
"""


def at_slot_1(operator="rms_norm", platform="cpu"):
    return opyard.register_kernel(operator, platform=platform, slot=1)


def add_weight(input, weight, eps, out):
    torch.add(input, weight + eps, out=out)


def with_path(folder):
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def test_it_serves_only_calls_that_name_its_slot():
    assert at_slot_1()(add_weight) is add_weight
    assert opyard.slots("rms_norm", "cpu")[:2] == [0, 1]
    x, weight = torch.tensor([[1.0, 7.0]]), torch.tensor([5.0, 5.0])
    assert opyard.functional.rms_norm(x, weight, 2, slot=1).tolist() == [[8, 14]]
    assert opyard.functional.rms_norm(x, weight, 0)[0].tolist() == pytest.approx([1, 7])
    out = torch.zeros(1, 2)
    torch.ops.opyard.rms_norm(x, weight, 1, out, slot=1)
    assert out.tolist() == [[7, 13]]
    assert opyard.workspace_size("rms_norm", x, weight, 0, out, slot=1) == 0


def test_it_gets_torch_tensors_for_other_arrays_and_for_parameters():
    at_slot_1()(add_weight)
    out = np.zeros(2, np.float32)
    opyard.rms_norm(np.ones(2, np.float32), torch.nn.Parameter(torch.ones(2)), 0, out, slot=1)
    assert out.tolist() == [2, 2]


def test_it_never_sees_a_call_that_fails_the_checks():
    calls = register_references(["rms_norm"])
    x = torch.ones(2, 4)
    with pytest.raises(opyard.ArgumentError, match=r"^rms_norm: weight: "):
        opyard.rms_norm(x, torch.ones(3), 0, torch.empty_like(x), slot=1)
    with pytest.raises(opyard.ArgumentError, match=r"^rms_norm: out: overlaps weight"):
        opyard.rms_norm(x.clone(), x[0], 0, x, slot=1)
    assert not calls


def test_another_platforms_kernel_does_not_serve():
    at_slot_1(platform="metax")(add_weight)
    x = torch.ones(2)
    message = r"^rms_norm: slot: 1 is not active on cpu, which has 0.*register_kernel"
    with pytest.raises(opyard.UnsupportedError, match=message):
        opyard.rms_norm(x, x, 0, x.clone(), slot=1)
    with pytest.raises(opyard.UnsupportedError, match=message):
        opyard.workspace_size("rms_norm", x, x, 0, x.clone(), slot=1)


@pytest.mark.parametrize(
    "keywords", [{"bias": torch.ones(3).half()}, {"batch_invariant": True}], ids=list
)
def test_an_argument_that_it_does_not_take_is_refused_unless_at_its_default(keywords):
    @at_slot_1("linear")
    def plain(input, weight, out):
        torch.matmul(input, weight.T, out=out)

    x, weight, out = torch.ones(1, 2).half(), torch.ones(3, 2).half(), torch.zeros(1, 3).half()
    with pytest.raises(opyard.UnsupportedError, match=f"^linear: {next(iter(keywords))}: .*plain"):
        opyard.linear(x, weight, out, slot=1, **keywords)
    assert not out.any()
    opyard.linear(x, weight, out, slot=1, bias=None, batch_invariant=False)
    assert out.tolist() == [[2, 2, 2]]


def test_its_own_exception_reaches_the_caller():
    at_slot_1()(lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        opyard.functional.rms_norm(torch.ones(2), torch.ones(2), 0, slot=1)


@pytest.mark.needs("quantized_linear")
def test_packed_weights_belong_to_the_slot_that_packed_them():
    calls = register_references(["pack_weights", "quantized_linear"])
    weight, x = torch.randn(70, 64), torch.randn(3, 64).bfloat16()
    ours, theirs = (opyard.Linear.quantize(weight, group_size=32, slot=slot) for slot in (0, 1))
    torch.testing.assert_close(theirs(x), ours(x))
    assert calls == {"pack_weights": 1, "quantized_linear": 1}
    with pytest.raises(opyard.ArgumentError, match="packed for cpu, slot 0"):
        opyard.functional.quantized_linear(x, ours.packed_bytes, layout=ours.layout, N=70, slot=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operator": "rmsnorm"}, "operator: 'rmsnorm' is not one of"),
        ({"platform": "cuda"}, "platform: 'cuda' is not one of"),
        *(({"slot": slot}, "slot: must be 1 to 15") for slot in (0, 16, True, 1.0, None)),
        ({"capturable": 1}, "capturable: expected True or False"),
    ],
)
def test_a_bad_place_is_refused(change, message):
    with pytest.raises(opyard.ArgumentError, match=f"^register_kernel: {message}"):
        opyard.register_kernel(**{"operator": "rms_norm", "platform": "cpu", "slot": 1} | change)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, weight, eps, out: None,
        lambda input, weight, out: None,
        lambda input, weight, eps, out, more: None,
        lambda *arguments: None,
        "rms_norm",
    ],
)
def test_a_function_that_cannot_take_the_arguments_is_refused(function):
    with pytest.raises(opyard.ArgumentError, match=r"takes input, weight, eps, out by|a function"):
        at_slot_1()(function)
    assert 1 not in opyard.slots("rms_norm", "cpu")


def test_a_slot_is_given_up_only_to_the_same_function():
    at_slot_1()(add_weight)
    at_slot_1()(add_weight)
    with pytest.raises(opyard.ArgumentError, match=r"slot: 1 .* is taken by .*add_weight"):
        at_slot_1()(lambda **_: None)


def test_an_installed_package_registers_through_its_entry_point(tmp_path):
    """The trace of such a call must be one that OPYARD_OPS takes."""
    (tmp_path / "good.py").write_text(KERNELS.format(factor=3))
    (tmp_path / "broken.py").write_text("import a_missing_driver")
    (tmp_path / "kernels-1.dist-info").mkdir()
    (tmp_path / "kernels-1.dist-info/METADATA").write_text("Name: kernels\nVersion: 1\n")
    entry_points = "[opyard.kernels]\nbroken = broken\ngood = good\n"
    (tmp_path / "kernels-1.dist-info/entry_points.txt").write_text(entry_points)
    code = """
import sys, opyard, torch
x = torch.ones(1)
opyard.functional.silu_and_mul(torch.ones(2))
print("good" in sys.modules, opyard.functional.rms_norm(x, x, 0, slot=2).item())"""
    trace = tmp_path / "trace.json"
    done = attempt(sys.executable, "-c", code, OPYARD_TRACE=str(trace), **with_path(tmp_path))
    assert done.stdout == "False 3.0\n", done.stderr
    assert "the kernels of broken did not load: ModuleNotFoundError" in done.stderr
    assert json.loads(trace.read_text()) == {"rms_norm": [], "silu_and_mul": [0]}


def run_our_cases(*options, **environment):
    cases = ROOT / "tests/ops/test_rms_norm.py"
    return attempt(sys.executable, "-m", "pytest", "-q", cases, *options, **environment)


@pytest.mark.parametrize(("factor", "outcome"), [(1, "passed, 3 skipped in"), (1.01, "failed")])
def test_our_cases_run_against_it(tmp_path, factor, outcome):
    (tmp_path / "mine.py").write_text(KERNELS.format(factor=factor))
    done = run_our_cases("-p", "mine", "--slot=2", "--devices=cpu", **with_path(tmp_path))
    assert outcome in done.stdout.splitlines()[-1], done.stdout + done.stderr
    assert (done.returncode == 0) == (factor == 1)


@pytest.mark.skipif(not find_spec("triton"), reason="triton is not installed")
def test_the_triton_example(device):
    interpreted = "1" if device.type == "cpu" else "0"
    example = ROOT / "examples/triton_rms_norm.py"
    printed = output(sys.executable, example, TRITON_INTERPRET=interpreted)
    assert float(printed.split()[4]) < 1e-5

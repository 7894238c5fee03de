import pytest
import torch

import opyard

from ..harness import FLOATS, assert_rounded, reference, run, short, strided
from . import test_rms_norm

OPERATOR = "fused_add_rms_norm"
ROUNDS_INSIDE = True


def example(shape=(3, 40), dtype=torch.bfloat16):
    residual = torch.randn(shape).to(dtype)
    return test_rms_norm.example(shape, dtype) | dict(
        residual=residual, residual_out=residual.clone()
    )


def check(target, arguments):
    found = run(target, OPERATOR, arguments)
    assert_rounded(found["residual_out"], reference(OPERATOR, arguments)["residual_out"])
    rounded = {"input": torch.zeros_like(found["out"]), "residual": found["residual_out"]}
    exact = reference(OPERATOR, arguments | rounded)["out"]
    assert_rounded(found["out"], exact, ulps=target.tolerance)
    return found


@pytest.mark.smoke
def test_known_values(target):
    values = {"input": [[3.0, 3]], "residual": [[-2.0, 4]], "weight": [5.0, -10]}
    found = check(
        target, example((1, 2), torch.float32) | {k: torch.tensor(v) for k, v in values.items()}
    )
    assert found["residual_out"].tolist() == [[1, 7]]
    assert found["out"][0].tolist() == pytest.approx([1, -14])


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("shape", [(1,), (2, 3, 33), (70, 1024), (2, 8197), (0, 8)], ids=str)
def test_shapes(target, shape, dtype):
    check(target, example(shape, dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_the_input_is_scaled_before_it_is_added(target, dtype):
    # With so few bits in the scale, float32 holds each product of a 16-bit input.
    arguments = example((3, 41), dtype) | {"residual_scale": 0.21875}
    arguments["input"] = arguments["input"].half().to(dtype)
    arguments["input"][0, 0], arguments["residual"][0, 0] = 32, 1
    assert check(target, arguments)["residual_out"][0, 0] == 8


def test_strided(target):
    arguments = example()
    check(
        target,
        arguments
        | {k: strided(arguments[k]) for k in ("input", "residual", "out", "residual_out")},
    )


def test_in_place(target):
    arguments = example((9, 3000))
    expected = check(target, arguments)
    x, residual, weight = (arguments[k].to(target.device) for k in ("input", "residual", "weight"))
    opyard.fused_add_rms_norm(x, residual, weight, 1e-6, x, residual, slot=target.slot)
    assert torch.equal(x.cpu(), expected["out"])
    assert torch.equal(residual.cpu(), expected["residual_out"])

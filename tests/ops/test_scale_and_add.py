import math

import pytest
import torch

import opyard

from ..harness import FLOATS, check, short, strided

OPERATOR = "scale_and_add"
SLACK = 1e-6


def example(shape=(3, 40), dtype=torch.bfloat16):
    return dict(
        input=torch.randn(shape).to(dtype),
        gate=3 * torch.randn(*shape[:-1], 1),
        addend=torch.randn(shape).to(dtype),
        scale=1.7,
        out=torch.empty(shape, dtype=dtype),
    )


@pytest.mark.smoke
def test_known_values(target):
    values = {"input": [[4.0], [4]], "gate": [[0], [math.log(3)]], "addend": [[10.0], [20]]}
    arguments = {name: torch.tensor(value) for name, value in values.items()}
    found = check(target, OPERATOR, arguments | {"scale": 2.0, "out": torch.empty(2, 1)})
    assert found["out"].flatten().tolist() == pytest.approx([14, 26])


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    arguments = example((2, 3, 33), dtype)
    check(target, OPERATOR, arguments | {"gate": arguments["gate"].to(dtype)}, SLACK)


@pytest.mark.parametrize("shape", [(1,), (40, 1024), (0, 8), (3, 0)], ids=str)
def test_shapes(target, shape):
    check(target, OPERATOR, example(shape), SLACK)


def test_a_plain_sum_is_that_of_torch(target):
    arguments = example() | {"gate": None, "scale": 1.0}
    found = check(target, OPERATOR, arguments)["out"]
    assert torch.equal(found, arguments["input"] + arguments["addend"])


def test_logits_are_scaled_and_widened(target):
    changes = {"gate": None, "addend": None, "scale": 1 / 6, "out": torch.empty(3, 40)}
    check(target, OPERATOR, example() | changes)


def test_strided(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("input", "gate", "addend", "out")}
    check(target, OPERATOR, arguments | views, SLACK)


def test_in_place(target):
    expected = check(target, OPERATOR, arguments := example(), SLACK)["out"]
    x, gate, addend = (arguments[name].to(target.device) for name in ("input", "gate", "addend"))
    opyard.scale_and_add(x, x, gate=gate, addend=addend, scale=1.7, slot=target.slot)
    assert torch.equal(x.cpu(), expected)

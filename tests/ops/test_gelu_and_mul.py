import pytest
import torch

from ..harness import FLOATS, check, short, strided
from . import test_silu_and_mul

OPERATOR = "gelu_and_mul"
SLACK = 1e-6  # where 1 + erf or 1 + tanh cancels
example = test_silu_and_mul.example


@pytest.mark.smoke
def test_known_values(target):
    arguments = dict(input=torch.tensor([1.0, -1, 0, 2, 3, 4]), out=torch.empty(3))
    found = check(target, OPERATOR, arguments)["out"]
    assert found.tolist() == pytest.approx([1.6826895, -0.47596576, 0], rel=2e-6)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, target.operator, example((2, 3), 333, dtype), SLACK)


@pytest.mark.parametrize("sizes", [((1,), 1), ((20,), 1024), ((0,), 8), ((3,), 0)], ids=str)
def test_shapes(target, sizes):
    check(target, target.operator, example(*sizes), SLACK)


def test_strided(target):
    check(target, target.operator, {name: strided(x) for name, x in example((4, 2)).items()}, SLACK)


def test_extreme_gates(target):
    gates = torch.tensor([-1e30, -200, -20, -0.0, 1e-30, 20, 200, 1e30, torch.nan])
    arguments = dict(input=torch.cat([gates, torch.ones(9)]), out=torch.empty(9))
    check(target, target.operator, arguments)

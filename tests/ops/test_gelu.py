"""test_elementwise.py has the cases that the element-wise operators share."""

from math import inf, nan

import pytest
import torch

from ..harness import FLOATS, assert_rounded, check, short

OPERATOR = "gelu"


def example(shape=(3, 40), dtype=torch.bfloat16):
    x = torch.randn(shape).mul(3).to(dtype)
    return dict(input=x, out=torch.empty_like(x))


@pytest.mark.smoke
def test_known_values(target):
    x = torch.tensor([0, 1, -5, -1000, inf, -inf, nan])
    found = check(target, OPERATOR, dict(input=x, out=torch.empty_like(x)))["out"]
    assert found.tolist() == pytest.approx(
        [0, 0.841345, -1.433258e-6, 0, inf, nan, nan], rel=1e-5, nan_ok=True
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_each_form_is_that_of_torch(target, approximate, dtype):
    x = torch.linspace(-6, 6, 999).to(dtype)
    arguments = dict(input=x, approximate=approximate, out=torch.empty_like(x))
    exact = torch.nn.functional.gelu(x.double(), approximate=approximate)
    assert_rounded(check(target, OPERATOR, arguments)["out"], exact)

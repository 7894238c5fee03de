"""test_elementwise.py has the cases that the element-wise operators share."""

from math import inf, nan

import pytest
import torch

from ..harness import check

OPERATOR = "add"


def example(shape=(3, 40), dtype=torch.bfloat16):
    x, y = (torch.randn(shape).mul(3).to(dtype) for _ in range(2))
    return dict(input=x, other=y, out=torch.empty_like(x))


@pytest.mark.smoke
def test_known_values(target):
    x, y = torch.tensor([[1.5, inf, inf, nan], [-4, 1, -inf, 0]])
    found = check(target, OPERATOR, dict(input=x, other=y, out=torch.empty_like(x)))["out"]
    assert found.tolist() == pytest.approx([-2.5, inf, nan, nan], rel=1e-5, nan_ok=True)

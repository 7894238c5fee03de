"""test_elementwise.py has the cases that the element-wise operators share."""

from math import inf, log, nan

import pytest
import torch

from ..harness import check

OPERATOR = "silu"


def example(shape=(3, 40), dtype=torch.bfloat16):
    x = torch.randn(shape).mul(3).to(dtype)
    return dict(input=x, out=torch.empty_like(x))


@pytest.mark.smoke
def test_known_values(target):
    x = torch.tensor([0, log(3), -1000, inf, -inf, nan])
    found = check(target, OPERATOR, dict(input=x, out=torch.empty_like(x)))["out"]
    assert found.tolist() == pytest.approx(
        [0, 0.75 * log(3), 0, inf, nan, nan], rel=1e-5, nan_ok=True
    )

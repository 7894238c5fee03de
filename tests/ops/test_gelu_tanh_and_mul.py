import pytest
import torch

from ..harness import check
from . import test_gelu_and_mul as with_erf

OPERATOR = "gelu_tanh_and_mul"
example = with_erf.example
test_dtypes = with_erf.test_dtypes
test_shapes = with_erf.test_shapes
test_strided = with_erf.test_strided
test_extreme_gates = with_erf.test_extreme_gates


@pytest.mark.smoke
def test_known_values(target):
    arguments = dict(input=torch.tensor([1.0, -1, 0, 2, 3, 4]), out=torch.empty(3))
    found = check(target, OPERATOR, arguments)["out"]
    assert found.tolist() == pytest.approx([1.6823840, -0.47642403, 0], rel=2e-6)

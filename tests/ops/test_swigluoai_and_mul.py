import pytest
import torch

from ..harness import FLOATS, check, short, strided
from . import test_silu_and_mul

OPERATOR = "swigluoai_and_mul"
example = test_silu_and_mul.example


@pytest.mark.smoke
def test_known_values(target):
    arguments = dict(input=torch.tensor([2.0, 3, 50, 50, -50, -50]), out=torch.empty(3))
    # With an alpha of 0 the sigmoid is a half. A gate has no lower limit.
    assert check(target, OPERATOR, arguments | {"alpha": 0.0})["out"].tolist() == [4, 28, 150]
    assert check(target, OPERATOR, arguments)["out"][0] == pytest.approx(7.7426345)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, OPERATOR, example((2, 3), 45, dtype) | {"alpha": 1.2, "limit": 3.0})


@pytest.mark.parametrize("sizes", [((1,), 1), ((20,), 1024), ((0,), 8), ((3,), 0)], ids=str)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes))


def test_strided(target):
    check(target, OPERATOR, {name: strided(x) for name, x in example((4, 2)).items()})


def test_a_nan_passes_the_limits(target):
    target.skip_if_it("not_finite")
    arguments = dict(input=torch.tensor([torch.nan, 1, 1, torch.nan]), out=torch.empty(2))
    assert check(target, OPERATOR, arguments)["out"].isnan().all()

from math import inf, log, nan

import pytest
import torch

from ..harness import FLOATS, check, check_in_place, short, strided

OPERATOR = "softmax"


def example(shape=(3, 40), dtype=torch.bfloat16):
    x = torch.randn(shape).mul(3).to(dtype)
    return dict(input=x, out=torch.empty_like(x))


def softmax_of(target, x):
    return check(target, OPERATOR, dict(input=x, out=torch.empty_like(x)))["out"]


@pytest.mark.smoke
def test_known_values(target):
    found = softmax_of(target, torch.tensor([0, log(3), -inf]))
    assert found.tolist() == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, OPERATOR, example((2, 3, 33), dtype))


@pytest.mark.parametrize("shape", [(1,), (0, 8), (3, 0), (20, 2049), (2, 9001)], ids=str)
def test_shapes(target, shape):
    check(target, OPERATOR, example(shape, torch.float32))


@pytest.mark.parametrize("shift", [-1e4, 1e4])
def test_logits_far_from_zero(target, shift):
    softmax_of(target, torch.randn(2, 37) + shift)


def test_the_peak_may_lie_anywhere(target):
    softmax_of(target, 200 * torch.eye(4200)[[0, 15, 300, 2047, 2048, 4199]])


def test_small_terms_add_up_beside_a_large_one(target):
    x = torch.full([150_000], -17.0)
    x[0] = 0
    softmax_of(target, x)


def test_a_row_without_a_finite_peak_spoils_only_itself(target):
    found = softmax_of(target, torch.tensor([[-inf, -inf], [inf, 0], [0, nan], [nan, 0], [1, 1]]))
    assert found[:4].isnan().all() and found[4].tolist() == [0.5, 0.5]


def test_strided(target):
    check(target, OPERATOR, {name: strided(tensor) for name, tensor in example().items()})


def test_in_place(target):
    check_in_place(target, OPERATOR, example((2, 9001)), "input")

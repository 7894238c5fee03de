import pytest
import torch

from ..harness import FLOATS, assert_rounded, check, check_in_place, short, strided

OPERATOR = "layer_norm"
SLACK = 1e-6


def example(shape=(3, 40), dtype=torch.bfloat16):
    x = (torch.randn(shape) + 1).to(dtype)
    weight, bias = (torch.randn(shape[-1]).to(dtype) for _ in range(2))
    return dict(input=x, weight=weight, bias=bias, eps=0.01, out=torch.empty_like(x))


@pytest.mark.smoke
def test_known_values(target):
    x, weight, bias = torch.tensor([1.0, 7]), torch.tensor([5.0, 10]), torch.tensor([1.0, 2])
    arguments = dict(input=x, weight=weight, bias=bias, eps=16.0, out=torch.empty(2))
    assert check(target, OPERATOR, arguments)["out"].tolist() == pytest.approx([-2, 8])


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_it_is_that_of_torch(target, dtype):
    arguments = example((2, 3, 33), dtype)
    x, weight, bias = (arguments[name].double() for name in ("input", "weight", "bias"))
    exact = torch.layer_norm(x, [33], weight, bias, arguments["eps"])
    assert_rounded(check(target, OPERATOR, arguments, SLACK)["out"], exact, SLACK)


@pytest.mark.parametrize("shape", [(1,), (0, 8), (3, 0), (20, 2049), (2, 9001)], ids=str)
def test_shapes(target, shape):
    check(target, OPERATOR, example(shape, torch.float32), SLACK)


@pytest.mark.parametrize("absent", [["weight"], ["bias"], ["weight", "bias"]], ids=str)
def test_optional_tensors(target, absent):
    check(target, OPERATOR, example() | dict.fromkeys(absent), SLACK)


def test_a_large_mean_does_not_hide_the_variance(target):
    """The mean's own rounding, of 6e-5, is all the error. A sum of squares would lose 10%."""
    arguments = example((3, 500), torch.float32)
    check(target, OPERATOR, arguments | {"input": arguments["input"] + 1000}, slack=1e-3)


def test_strided(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("input", "out")}
    check(target, OPERATOR, arguments | views, SLACK)


def test_in_place(target):
    check_in_place(target, OPERATOR, example((2, 9001)), "input", SLACK)

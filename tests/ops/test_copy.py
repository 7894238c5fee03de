"""test_elementwise.py has the cases that the element-wise operators share."""

from itertools import permutations
from math import inf, nan

import pytest
import torch

import opyard
from generate.arguments import SINGLE_DTYPES

from ..guarded import as_bits
from ..harness import FLOATS, check, run, short, transposed

OPERATOR = "copy"


def example(shape=(3, 40), dtype=torch.bfloat16):
    x = torch.randn(shape).to(dtype)
    return dict(input=x, out=torch.empty_like(x))


def copied(target, x, dtype):
    return run(target, OPERATOR, dict(input=x, out=torch.empty(x.shape, dtype=dtype)))["out"]


@pytest.mark.smoke
def test_known_values(target):
    x = torch.tensor([[1, 2049, 2051], [1e5, -inf, 2**-24]]).T
    assert copied(target, x, torch.float16).tolist() == [[1, inf], [2048, -inf], [2052, 2**-24]]


@pytest.mark.parametrize("dtype", [getattr(torch, name) for name in SINGLE_DTYPES], ids=short)
def test_one_dtype_keeps_every_bit(target, dtype):
    noise = torch.randint(2 if dtype == torch.bool else 256, [9, 70 * dtype.itemsize])
    x = noise.byte().view(dtype)
    for view in x, transposed(as_bits(x)).view(dtype):
        assert torch.equal(as_bits(copied(target, view, dtype)), as_bits(x))


@pytest.mark.parametrize(("source", "dtype"), [*permutations(FLOATS, 2)], ids=short)
def test_floats_round_as_in_torch(target, source, dtype):
    sizes = torch.randn(7, 143) * torch.randint(-30, 20, [7, 143]).exp2()
    sizes[0, :6] = torch.tensor([inf, -inf, nan, 65519, 65520, 3.4e38])
    for x in sizes.to(source), transposed(sizes.to(source)):
        found = copied(target, x, dtype)
        torch.testing.assert_close(found, x.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_integers(target):
    x = torch.tensor([-1, 2**31 - 1, -(2**31), 2**32 + 5, 2**31]).repeat(7)
    narrow = copied(target, x, torch.int32)
    assert narrow.tolist() == [-1, 2**31 - 1, -(2**31), 5, -(2**31)] * 7
    assert copied(target, narrow, torch.int64).tolist() == narrow.tolist()


def test_a_broadcast_input_is_repeated(target):
    check(target, OPERATOR, dict(input=torch.randn(3, 1).expand(3, 40), out=example()["out"]))


@pytest.mark.parametrize(
    ("source", "dtype"), [*permutations([torch.float32, torch.int32])], ids=short
)
def test_floats_and_integers_do_not_mix(target, source, dtype):
    x = torch.ones(4, dtype=source, device=target.device)
    with pytest.raises(opyard.ArgumentError, match=r"^copy: out: its dtype must be that of input"):
        opyard.copy(x, x.to(dtype), slot=target.slot)

"""test_elementwise.py has the cases that the element-wise operators share."""

from math import inf, nan

import pytest
import torch

import opyard

from ..guarded import as_bits
from ..harness import FLOATS, run, short

OPERATOR = "fill"
FREE_SIZES = ["out"]
ANY_NUMBER = ["value"]
# Ties, subnormals and overflows, in one dtype or another. All are exact in float32.
NUMBERS = [0.0, -0.0, -1.5, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 2 - 2**-12, 17, 19, -448]
NUMBERS += [2**-9, 2**-17, 3 * 2**-25, 2**-25, 2**-130, 2**-149]
LARGE_NUMBERS = [65519, 65520, -(2.0**127), inf, -inf]


def example(shape=(3, 40), dtype=torch.bfloat16):
    return dict(out=torch.randn(shape).to(dtype), value=-2.7)


def filled(target, dtype, value):
    return run(target, OPERATOR, dict(out=torch.ones(37).to(dtype), value=value))["out"]


@pytest.mark.smoke
def test_known_values(target):
    assert filled(target, torch.float16, 0.1).tolist() == [1638 / 2**14] * 37


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float8_e5m2, torch.float8_e4m3fn], ids=short)
def test_floats_round_as_in_torch(target, dtype):
    has_infinity = dtype != torch.float8_e4m3fn
    for value in NUMBERS + LARGE_NUMBERS if has_infinity else NUMBERS:
        expected = torch.full([37], float(value)).to(dtype)
        assert torch.equal(as_bits(filled(target, dtype, value)), as_bits(expected)), value
    if has_infinity:
        assert filled(target, dtype, nan).float().isnan().all()
        assert filled(target, dtype, -1e300).float().tolist() == [-inf] * 37


@pytest.mark.parametrize(
    ("dtype", "least", "most"),
    [
        (torch.bool, 0, 1),
        (torch.uint8, 0, 255),
        (torch.int8, -128, 127),
        (torch.int32, -(2**31), 2**31 - 1),
        (torch.uint32, 0, 2**32 - 1),
        (torch.int64, 1 - 2**53, 2**53 - 1),
    ],
    ids=short,
)
def test_integers_take_their_range_and_no_more(target, dtype, least, most):
    for value in least, most:
        assert filled(target, dtype, value).tolist() == [value] * 37
    for value in least - 1, most + 1, inf, nan:
        with pytest.raises(opyard.ArgumentError, match=r"^fill: out: needs .* got value = "):
            filled(target, dtype, value)


def test_an_integer_drops_the_fraction(target):
    assert filled(target, torch.int32, -2.7).tolist() == [-2] * 37

import math

import pytest
import torch
from torch import inf, nan

import opyard

from ..harness import FLOATS, check, short, strided

OPERATOR = "merge_attn_states"
SLACK = 2e-6


def example(shape=(3, 2, 24), dtype=torch.bfloat16):
    tokens, heads, _ = shape
    return dict(
        prefix_output=torch.randn(shape).to(dtype),
        prefix_lse=3 * torch.randn(heads, tokens) + 100,
        suffix_output=torch.randn(shape).to(dtype),
        suffix_lse=3 * torch.randn(heads, tokens) + 100,
        out=torch.empty(shape, dtype=dtype),
        lse=torch.empty(heads, tokens),
    )


def merged(target, prefix, suffix):
    """Each part, and the result, is (output, lse)."""
    arguments = example((1, 1, 8), torch.float32)
    for name, (output, lse) in ("prefix", prefix), ("suffix", suffix):
        arguments[f"{name}_output"].fill_(output)
        arguments[f"{name}_lse"].fill_(lse)
    found = check(target, OPERATOR, arguments)
    return found["out"][0, 0, 0].item(), found["lse"].item()


@pytest.mark.smoke
def test_known_values(target):
    assert merged(target, (4, 0), (8, math.log(3))) == pytest.approx((7, math.log(4)))


@pytest.mark.parametrize("no_keys", [-inf, inf])
def test_parts_without_keys(target, no_keys):
    target.skip_if_it("not_finite")
    assert merged(target, (0, no_keys), (0, no_keys)) == (0, -inf)
    assert merged(target, (3, 0), (nan, no_keys)) == (3, 0)
    assert merged(target, (nan, no_keys), (3, -200)) == (3, -200)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, OPERATOR, example((5, 3, 33), dtype), SLACK)


@pytest.mark.parametrize("shape", [(1, 1, 1), (0, 2, 8), (2, 3, 0), (40, 8, 128)], ids=str)
def test_shapes(target, shape):
    check(target, OPERATOR, example(shape), SLACK)


def test_strided_and_without_lse(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("prefix_output", "suffix_output", "out")}
    check(target, OPERATOR, arguments | views | {"lse": None}, SLACK)


def test_in_place(target):
    expected = check(target, OPERATOR, arguments := example(), SLACK)["out"]
    moved = {name: tensor.to(target.device) for name, tensor in arguments.items()}
    opyard.merge_attn_states(**moved | {"out": moved["prefix_output"]}, slot=target.slot)
    assert torch.equal(moved["prefix_output"].cpu(), expected)

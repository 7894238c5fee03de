import pytest
import torch

from .. import harness
from ..harness import HALVES, short
from . import test_moe_wna16_gemm

OPERATOR = "moe_wna16_marlin_gemm"
FREE_SIZES = test_moe_wna16_gemm.FREE_SIZES
settle = test_moe_wna16_gemm.settle


def example(tokens=5, n=128, k=256, group=64, block=16, bit=4, zeros=True, **options):
    """Random bits are valid weights in any layout."""
    arguments = test_moe_wna16_gemm.example(tokens, n, k, group, block, bit, **options)

    def words(*shape):
        return torch.randint(-(2**31), 2**31, (4, *shape), dtype=torch.int32)

    return arguments | dict(
        b_q_weight=words(k // 16, n * bit // 2),
        b_scales=arguments["b_scales"].transpose(1, 2).contiguous(),
        b_zeros=words(k // group, n * bit // 32) if zeros else None,
    )


def check(target, arguments):
    return harness.check(target, OPERATOR, arguments, test_moe_wna16_gemm.SLACK)["output"]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize(("bit", "zeros"), [(4, True), (4, False), (8, True), (8, False)])
@pytest.mark.parametrize("group", [32, 128, 256])
def test_variants(target, dtype, bit, zeros, group):
    check(target, example(group=group, bit=bit, zeros=zeros, dtype=dtype, weighted=zeros))


@pytest.mark.parametrize(
    ("tokens", "n", "k", "block"), [(0, 128, 64, 16), (1, 64, 128, 8), (150, 384, 192, 48)]
)
def test_sizes(target, tokens, n, k, block):
    check(target, example(tokens, n, k, 64, block))


def test_unlisted_rows_become_zero(target):
    arguments = example()
    arguments["num_tokens_post_pad"][0] = 16
    assert not check(target, arguments).any(-1).all()

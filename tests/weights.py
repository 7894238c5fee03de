"""Quantised weights and routes for tests."""

import math
from functools import cache

import torch

from ops.common import formats

INTEGER_FORMATS = "int4", "int8"


def random_bytes(*shape):
    """Drawn eight at a time, which is several times as quick."""
    count = math.prod(shape)
    words = torch.empty(count // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    return words.view(torch.uint8)[:count].view(shape).clone()


def random_weights(experts, rows, columns, group_size, bit=4, dtype=torch.bfloat16, zeros=True):
    groups = columns // group_size
    scales = (torch.rand(experts, rows, groups) + 0.5) * 2 / 2**bit / columns**0.5
    qzeros = random_bytes(experts, -(-rows * bit // 8), groups) if zeros else None
    if zeros and bit == 4 and rows % 2:
        qzeros[:, -1] &= 15
    return random_bytes(experts, rows, columns * bit // 8), scales.to(dtype), qzeros


@cache
def _sample(format, columns, group_size, dtype):
    real = torch.randn(64, group_size, generator=torch.Generator().manual_seed(0))
    return formats.quantize(format, 0.6 * real / columns**0.5, group_size, dtype)


def random_plain(experts, rows, columns, group_size, format, dtype):
    """Any codes, under headers drawn from those of real weights. Half the groups are negated."""
    bits, plain = formats.format_named(format).BITS, {}
    signs = torch.randint(2, (experts, rows, columns // group_size)) * 2 - 1
    for name, sample in _sample(format, columns, group_size, dtype).items():
        shape = experts, rows, sample.shape[1] * columns // group_size
        if name == "qweight":
            plain[name] = random_bytes(*shape) % 2**bits if 4 < bits < 8 else random_bytes(*shape)
        else:
            drawn = sample.flatten()[torch.randint(sample.numel(), shape)]
            plain[name] = drawn * signs if drawn.is_floating_point() else drawn
    return plain


def unit_weights(experts, rows, columns, group_size, dtype=torch.bfloat16):
    """Every weight is 1."""
    qweight = torch.full((experts, rows, columns // 2), 0x99, dtype=torch.uint8)
    return qweight, torch.ones(experts, rows, columns // group_size, dtype=dtype), None


def random_routes(tokens, experts, top_k):
    weights, ids = torch.randn(tokens, experts).topk(top_k)
    return weights.softmax(-1), ids.int()


def random_order(experts, columns):
    return torch.rand(experts, columns).argsort().int()

"""Quantised weights and routes for tests."""

import math

import torch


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


def unit_weights(experts, rows, columns, group_size, dtype=torch.bfloat16):
    """Every weight is 1."""
    qweight = torch.full((experts, rows, columns // 2), 0x99, dtype=torch.uint8)
    return qweight, torch.ones(experts, rows, columns // group_size, dtype=dtype), None


def random_routes(tokens, experts, top_k):
    weights, ids = torch.randn(tokens, experts).topk(top_k)
    return weights.softmax(-1), ids.int()


def random_order(experts, columns):
    return torch.rand(experts, columns).argsort().int()

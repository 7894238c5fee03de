"""Rearranges GGUF's blocks into the plain tensors of a format. No weight changes its value.

Each function takes `[N, blocks, bytes]`, and gives tensors that keep those first two axes.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Plain = dict[str, Tensor]


def _fields(data: Tensor, bits: int, run: int) -> Tensor:
    """A byte for each field of `bits` bits.

    The lowest fields of `run` bytes come first, then the next fields of the same bytes, and so on.
    """
    runs = data.contiguous().view(-1, run)
    fields = [(runs >> shift).bitwise_and_(2**bits - 1) for shift in range(0, 8, bits)]
    return torch.stack(fields, 1).view(*data.shape[:-1], -1)


def _paired(data: Tensor, run: int) -> Tensor:
    """The codes of `_fields(data, 4, run)`, with each two neighbours in a byte."""
    words = data.clone(memory_format=torch.contiguous_format).view(torch.int16)
    # Swapping a word's middle nibbles puts its low codes in one byte, and its high in the other.
    difference = (words >> 4).bitwise_xor_(words).bitwise_and_(0xF0)
    words ^= difference
    words ^= difference << 4
    low, high = words.to(torch.uint8), (words >> 8).to(torch.uint8)
    return torch.stack([low.view(-1, run // 2), high.view(-1, run // 2)], 1).view(data.shape)


def _half(data: Tensor) -> Tensor:
    return data.clone(memory_format=torch.contiguous_format).view(torch.float16)


def _half_twice(data: Tensor) -> Tensor:
    """A scale of 256 weights, for each 128 of them, since some kernels take no larger group."""
    return torch.cat([data, data], -1).view(torch.float16)


def _constant(blocks: Tensor, value: int) -> Tensor:
    return blocks.new_full((*blocks.shape[:2], 1), value)


def _q4_0(blocks: Tensor) -> Plain:
    scale, codes = blocks.split([2, 16], -1)
    return {"qweight": _paired(codes, 16), "scales": _half(scale)}


def _with_minimum(qweight: Tensor, scales: Tensor, minimums: Tensor, subminimum: int = 1) -> Plain:
    return {
        "qweight": qweight,
        "scales": scales,
        "minimums": minimums,
        "subscales": _constant(qweight, 1),
        "subminimums": _constant(qweight, subminimum),
    }


def _q4_1(blocks: Tensor) -> Plain:
    scale, minimum, codes = blocks.split([2, 2, 16], -1)
    return _with_minimum(_paired(codes, 16), _half(scale), _half(minimum))


def _q5_0(blocks: Tensor) -> Plain:
    scale, high, low = blocks.split([2, 4, 16], -1)
    codes = _fields(low, 4, 16).add_(_fields(high, 1, 1), alpha=16)
    # The factor 16 stays apart from the scale, since their product may overflow float16.
    return _with_minimum(codes, _half(scale), -_half(scale), subminimum=16)


def _q5_1(blocks: Tensor) -> Plain:
    scale, minimum, high, low = blocks.split([2, 2, 4, 16], -1)
    codes = _fields(low, 4, 16).add_(_fields(high, 1, 1), alpha=16)
    return _with_minimum(codes, _half(scale), _half(minimum))


def _q8_0(blocks: Tensor) -> Plain:
    scale, codes = blocks.split([2, 32], -1)
    return {"qweight": codes, "scales": _half(scale)}


def _q2_k(blocks: Tensor) -> Plain:
    both, codes, scale, minimum = blocks.split([16, 64, 2, 2], -1)
    return {
        "qweight": _fields(codes, 2, 32),
        "scales": _half(scale).float() * (both & 15),
        "minimums": -_half(minimum).float() * (both >> 4),
    }


def _q3_k(blocks: Tensor) -> Plain:
    high, low, low_subscales, high_subscales, scale = blocks.split([32, 64, 8, 4, 2], -1)
    codes = _fields(low, 2, 32).add_(_fields(high, 1, 32), alpha=4)
    subscales = _fields(low_subscales, 4, 8).add_(_fields(high_subscales, 2, 4), alpha=16)
    # Q3_K's zero is the code 4, and Q6_K's is 32.
    return {"qweight": codes.add_(28), "scales": _half_twice(scale), "subscales": subscales - 32}


def _k_scales(data: Tensor) -> Plain:
    """The first 16 bytes of a Q4_K or Q5_K block. Its 16 integers have 6 bits each."""
    scale, minimum, subscales, subminimums, rest = data.split([2, 2, 4, 4, 4], -1)
    # The top two bits of the first four bytes of each kind are the high bits of the last four.
    return {
        "scales": _half_twice(scale),
        "minimums": -_half_twice(minimum),
        "subscales": torch.cat([subscales & 63, (rest & 15) | (subscales >> 6 << 4)], -1),
        "subminimums": torch.cat([subminimums & 63, (rest >> 4) | (subminimums >> 6 << 4)], -1),
    }


def _q4_k(blocks: Tensor) -> Plain:
    scales, codes = blocks.split([16, 128], -1)
    return {"qweight": _paired(codes, 32), **_k_scales(scales)}


def _q5_k(blocks: Tensor) -> Plain:
    scales, high, low = blocks.split([16, 32, 128], -1)
    codes = _fields(low, 4, 32).add_(_fields(high, 1, 32), alpha=16)
    return {"qweight": codes, **_k_scales(scales)}


def _q6_k(blocks: Tensor) -> Plain:
    low, high, subscales, scale = blocks.split([128, 64, 16, 2], -1)
    codes = _fields(low, 4, 64).add_(_fields(high, 2, 32), alpha=16)
    return {"qweight": codes, "scales": _half_twice(scale), "subscales": subscales}


def _iq4_nl(blocks: Tensor) -> Plain:
    return _q4_0(blocks) | {"subscales": _constant(blocks, 1)}


def _iq4_xs(blocks: Tensor) -> Plain:
    scale, high_subscales, low_subscales, codes = blocks.split([2, 2, 4, 128], -1)
    subscales = _fields(low_subscales, 4, 1).add_(_fields(high_subscales, 2, 1), alpha=16)
    qweight = _paired(codes, 16)
    return {"qweight": qweight, "scales": _half_twice(scale), "subscales": subscales - 32}


def _mxfp4(blocks: Tensor) -> Plain:
    exponent, codes = blocks.split([1, 16], -1)
    return {"qweight": _paired(codes, 16), "scales": exponent}


# For each quantised type, the format that holds it, and how its blocks become that format.
FORMATS: dict[str, tuple[str, Callable[[Tensor], Plain]]] = {
    "Q4_0": ("q4_0", _q4_0),
    "Q4_1": ("q4_k", _q4_1),
    "Q5_0": ("q5_k", _q5_0),
    "Q5_1": ("q5_k", _q5_1),
    "Q8_0": ("q8_0", _q8_0),
    "Q2_K": ("affine8", _q2_k),
    "Q3_K": ("q6_k", _q3_k),
    "Q4_K": ("q4_k", _q4_k),
    "Q5_K": ("q5_k", _q5_k),
    "Q6_K": ("q6_k", _q6_k),
    "IQ4_NL": ("iq4_xs", _iq4_nl),
    "IQ4_XS": ("iq4_xs", _iq4_xs),
    "MXFP4": ("mxfp4", _mxfp4),
}

"""A released operator that runs as quantized_linear, whose cases are the full ones."""

import pytest
import torch

from ..harness import run
from . import test_quantized_linear as successor
from .test_pack_experts import each_layout

OPERATOR = "wna16_gemm"
GPU_ROUNDS_INSIDE = True


def example():
    return successor.example() | {"bit": 4}


@pytest.mark.smoke
@each_layout
def test_it_gives_the_bits_of_quantized_linear(target, layout):
    options = dict(bias=layout.reordered, order=layout.reordered, dtype=layout.dtype)
    arguments = successor.layer((2, 3), 72, 128, layout.group_size, layout.format, **options)
    found = run(target, OPERATOR, arguments | {"bit": arguments["packed"].bit})["out"]
    assert torch.equal(found, successor.check(target, arguments))

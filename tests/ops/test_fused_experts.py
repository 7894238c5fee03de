"""A released operator that runs as quantized_experts, whose cases are the full ones."""

import pytest
import torch

from ..harness import run
from . import test_quantized_experts as successor
from .test_pack_experts import each_layout

OPERATOR = "fused_experts"
FREE_SIZES = successor.FREE_SIZES
ROUNDS_INSIDE = True
EMULATED_LIMITS = successor.EMULATED_LIMITS


def example():
    return successor.example() | {"bit": 4}


@pytest.mark.smoke
@each_layout
def test_it_gives_the_bits_of_quantized_experts(target, layout):
    groups = layout.group_size, 96
    arguments = successor.layer(5, 4, 2, 128, 96, groups, layout.format, dtype=layout.dtype)
    if layout.reordered:
        arguments = successor.ordered(arguments)
        arguments["expert_map"] = torch.tensor([3, -1, 0, 1]).int()
    found = run(target, OPERATOR, arguments | {"bit": arguments["down"].bit})["out"]
    assert torch.equal(found, successor.check(target, arguments))

"""A released operator that runs as pack_weights, whose cases are the full ones."""

import pytest
import torch

import opyard
from ops.common.formats import Layout

from ..harness import run
from ..packing import random_unpacked

OPERATOR = "pack_experts"
LAYOUTS = [
    Layout("int4", 32, torch.bfloat16, gated=False, reordered=True),
    Layout("int4", 64, torch.float16, gated=True, reordered=False),
    Layout("int8", 64, torch.bfloat16, gated=True, reordered=True),
    Layout("int8", 32, torch.float16, gated=False, reordered=False),
]
each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))


def example():
    return random_unpacked(2, 64, 64, LAYOUTS[0]).released_packing()


@pytest.mark.smoke
@each_layout
def test_it_gives_the_bytes_of_pack_weights(target, layout):
    weights = random_unpacked(2, 128, 128, layout, zeros=layout.reordered)
    arguments = weights.released_packing()
    found = run(target, OPERATOR, arguments)["packed"]
    expected = run(target, "pack_weights", weights.packing())["packed"]
    assert torch.equal(found.view(torch.uint8), expected)
    del arguments["packed"]
    assert opyard.pack_experts_shape(**arguments) == found.shape

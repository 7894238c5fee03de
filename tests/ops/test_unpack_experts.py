"""A released operator that runs as unpack_weights, whose cases are the full ones."""

import pytest
import torch

from ..harness import run
from ..packing import random_unpacked
from .test_pack_experts import LAYOUTS, each_layout

OPERATOR = "unpack_experts"


def unpacking(weights):
    return weights.released_packing() | {"packed": weights}


def example():
    return unpacking(random_unpacked(2, 64, 64, LAYOUTS[0]))


@pytest.mark.smoke
@each_layout
def test_undoes_packing(target, layout):
    weights = random_unpacked(3, 128 if layout.gated else 71, 192, layout)
    found = run(target, OPERATOR, unpacking(weights))
    for name in "qweight", "scales", "qzeros":
        assert torch.equal(found[name], getattr(weights, name)), name

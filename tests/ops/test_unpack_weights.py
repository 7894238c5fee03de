import pytest
import torch

from ops.common.formats import Layout

from ..harness import run
from ..packing import random_unpacked
from ..weights import INTEGER_FORMATS

OPERATOR = "unpack_weights"


def unpacking(weights):
    """The harness poisons outputs, so the weights' own tensors can lend their shapes."""
    return weights._asdict() | {"packed": weights}


def example():
    layout = Layout("int4", 32, torch.bfloat16, gated=False, reordered=True)
    return unpacking(random_unpacked(2, 72, 64, layout))


@pytest.mark.smoke
@pytest.mark.parametrize("format", INTEGER_FORMATS)
@pytest.mark.parametrize("reordered", [False, True])
@pytest.mark.parametrize(
    ("rows", "gated", "zeros"), [(192, True, True), (71, False, True), (96, False, False)]
)
def test_undoes_packing(target, format, reordered, rows, gated, zeros):
    layout = Layout(format, 96, torch.bfloat16, gated, reordered)
    weights = random_unpacked(3, rows, 192, layout, zeros)
    found = run(target, OPERATOR, unpacking(weights))
    assert found.keys() >= {"qweight", "scales"}
    for name, tensor in found.items():
        assert torch.equal(tensor, getattr(weights, name)), name


@pytest.mark.parametrize(
    ("format", "expected"), [("int4", [0x88, 0x08]), ("int8", [0x80, 0x80, 0x80])]
)
def test_absent_zero_points_come_back_as_the_middle_code(target, format, expected):
    weights = random_unpacked(1, 3, 32, Layout(format, 32, torch.float16, False, False))
    arguments = unpacking(weights) | {"packed": weights._replace(qzeros=None)}
    assert run(target, OPERATOR, arguments)["qzeros"].flatten().tolist() == expected

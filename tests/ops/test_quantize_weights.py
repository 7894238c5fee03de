import pytest
import torch

from ..harness import FLOATS, HALVES, reference, run, short, strided

OPERATOR = "quantize_weights"
KEEPS_DTYPE = ["scales"]


def for_weight(weight, bit=4, group_size=32, dtype=torch.bfloat16, zeros=True):
    experts, rows, columns = weight.shape
    groups = columns // group_size
    qzeros = torch.empty(experts, -(-rows * bit // 8), groups, dtype=torch.uint8)
    return dict(
        weight=weight,
        qweight=torch.empty(experts, rows, columns * bit // 8, dtype=torch.uint8),
        scales=torch.empty(experts, rows, groups, dtype=dtype),
        qzeros=qzeros if zeros else None,
        bit=bit,
        group_size=group_size,
    )


def example():
    return for_weight(torch.randn(2, 3, 64).bfloat16())


def check(target, arguments):
    if target.device.type != "cpu":
        pytest.skip("only the CPU has a kernel to compare with the reference")
    found, exact = run(target, OPERATOR, arguments), reference(OPERATOR, arguments)
    for name in found:
        torch.testing.assert_close(found[name], exact[name], rtol=0, atol=0, equal_nan=True)
    return found


@pytest.mark.smoke
def test_known_values(target):
    weight = torch.zeros(1, 1, 32)
    weight[0, 0, :6] = torch.tensor([-1.5, 6, 0.2, 0.3, 1.1, 0.9])
    found = run(target, OPERATOR, for_weight(weight))
    assert (found["scales"].item(), found["qzeros"].item()) == (0.5, 3)
    assert found["qweight"][0, 0, :4].tolist() == [0xF0, 0x43, 0x55, 0x33]


@pytest.mark.parametrize("weight_dtype", FLOATS, ids=short)
@pytest.mark.parametrize(("bit", "zeros"), [(4, True), (4, False), (8, True), (8, False)])
def test_the_same_bits_as_the_reference(target, weight_dtype, bit, zeros):
    weight = strided(torch.randn(2, 101, 192).to(weight_dtype))
    check(target, for_weight(weight, bit, 96, zeros=zeros))


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("zeros", [False, True])
def test_groups_of_one_sign_and_tiny_or_broken_ones(target, dtype, zeros):
    weight = torch.rand(1, 8, 32) * torch.tensor([0, 1, -1, 1e-7, 1e-39, 1, 1, 1])[:, None]
    weight[0, 5:, 9] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    scales = check(target, for_weight(weight, dtype=dtype, zeros=zeros))["scales"].flatten()
    assert scales.isfinite().tolist() == [True] * 5 + [False] * 3
    assert (scales[:5] > 0).all()

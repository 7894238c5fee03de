import pytest
import torch

from ..harness import check, short, strided

OPERATOR = "batched_linear"
SLACK = 1e-5


def example(tokens=3, heads=2, outputs=10, channels=24, dtype=torch.bfloat16):
    return dict(
        input=torch.randn(tokens, heads, channels).to(dtype),
        weight=torch.randn(heads, outputs, channels).to(dtype),
        out=torch.empty(tokens, heads, outputs, dtype=dtype),
    )


@pytest.mark.smoke
def test_each_head_has_its_own_weights(target):
    values = {"input": [[[1, 2], [3, 4]]], "weight": [[[10, 1]], [[-1, 2]]]}
    tensors = {name: torch.tensor(value).bfloat16() for name, value in values.items()}
    assert check(target, OPERATOR, example(1, 2, 1, 2) | tensors)["out"].tolist() == [[[12], [5]]]


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 3, 512, 128, torch.bfloat16),
        (5, 2, 128, 512, torch.float16),
        (67, 3, 33, 7, torch.bfloat16),
        (0, 2, 8, 8, torch.float16),
        (2, 0, 8, 8, torch.float16),
        (2, 2, 8, 0, torch.float16),
        (9, 2, 8, 0, torch.float16),
    ],
    ids=short,
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes), SLACK)


def test_strided(target):
    views = {name: strided(x.transpose(0, 1)).transpose(0, 1) for name, x in example().items()}
    check(target, OPERATOR, views, SLACK)

import pytest
import torch

from ..harness import check, short, strided

OPERATOR = "embedding"
FREE_SIZES = {"weight"}


def example(tokens=4, width=24, dtype=torch.bfloat16, index=torch.int64):
    return dict(
        ids=torch.randint(9, [tokens]).to(index),
        weight=torch.randn(9, width).to(dtype),
        out=torch.empty(tokens, width, dtype=dtype),
    )


@pytest.mark.smoke
def test_known_values(target):
    table = torch.arange(6.0).view(3, 2)
    arguments = dict(ids=torch.tensor([2, 0, 2]), weight=table, out=torch.empty(3, 2), scale=12.0)
    assert check(target, OPERATOR, arguments)["out"].tolist() == [[48, 60], [0, 12], [48, 60]]


@pytest.mark.parametrize(
    "sizes",
    [
        (40, 1024, torch.bfloat16, torch.int64),
        (3, 33, torch.float16, torch.int32),
        (5, 1, torch.float32, torch.uint32),
        (0, 8, torch.bfloat16, torch.int32),
    ],
    ids=short,
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes) | {"scale": 1.3})


def test_rows_of_a_strided_table_are_copied_exactly(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("weight", "out")}
    found = check(target, OPERATOR, arguments | views)["out"]
    assert torch.equal(found, arguments["weight"][arguments["ids"]])


def test_ids_outside_the_table_give_zeros(target):
    arguments = example() | {"ids": torch.tensor([-1, 9, 2**32, -(2**63)])}
    assert not check(target, OPERATOR, arguments)["out"].any()

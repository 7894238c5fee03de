import pytest
import torch

import opyard

from ..harness import check, short, strided

OPERATOR = "rotary_embedding"
FREE_SIZES = {"cos_sin_cache", "query", "key"}
SLACK = 1e-6
BAD_POSITIONS = [-1, 300, 2**32, -(2**63), 2**63 - 1]


def table(width, positions=300):
    frequencies = 10000 ** -(torch.arange(0, width, 2).double() / max(width, 1))
    angles = torch.arange(positions)[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], 1).float()


def example(tokens=5, heads=(4, 2), width=24, rotated=16, dtype=torch.bfloat16):
    return dict(
        positions=torch.randint(1, 300, [tokens]),
        cos_sin_cache=table(rotated),
        query=torch.randn(tokens, heads[0], width).to(dtype),
        key=torch.randn(tokens, heads[1], width).to(dtype),
    )


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("is_neox", "expected"), [(True, [-3, -2, 1, -4, 5]), (False, [-2, 1, -3, -4, 5])]
)
def test_a_quarter_turn_and_a_half_turn(target, is_neox, expected):
    head = torch.tensor([[[1.0, 2, 3, 4, 5]]])
    arguments = dict(
        positions=torch.tensor([1]),
        cos_sin_cache=torch.tensor([[1.0, 1, 0, 0], [0, -1, 1, 0]]),
        query=head,
        key=head.clone(),
        is_neox=is_neox,
    )
    found = check(target, OPERATOR, arguments)
    assert found["query"].flatten().tolist() == found["key"].flatten().tolist() == expected


@pytest.mark.parametrize("is_neox", [True, False])
@pytest.mark.parametrize(
    "sizes",
    [
        (40, (8, 2), 128, 128, torch.bfloat16),
        (3, (3, 1), 128, 64, torch.float16),
        (3, (2, 3), 45, 42, torch.float32),
        (0, (2, 1), 8, 8, torch.bfloat16),
    ],
    ids=short,
)
def test_shapes(target, sizes, is_neox):
    check(target, OPERATOR, example(*sizes) | {"is_neox": is_neox}, SLACK)


def test_strided_and_without_keys(target):
    arguments = example()
    check(target, OPERATOR, arguments | {"query": strided(arguments["query"]), "key": None}, SLACK)


def test_slices_of_one_projection(target):
    arguments = example()
    expected = check(target, OPERATOR, arguments, SLACK)
    qkv = torch.cat([arguments["query"], arguments["key"], arguments["key"]], 1).to(target.device)
    tables = (arguments[name].to(target.device) for name in ("positions", "cos_sin_cache"))
    opyard.rotary_embedding(*tables, qkv[:, :4], qkv[:, 4:6], slot=target.slot)
    parts = [expected["query"], expected["key"], arguments["key"]]
    assert torch.equal(qkv.cpu(), torch.cat(parts, 1))


def test_positions_that_bfloat16_cannot_tell_apart(target):
    arguments = example(2, (1, 1), 2, 2) | {"positions": torch.tensor([256, 257])}
    arguments["query"][:] = torch.tensor([1, 0])
    found = check(target, OPERATOR, arguments, SLACK)["query"].flatten().tolist()
    assert found == pytest.approx([-0.040, -0.999, 0.819, -0.573], abs=0.003)


def test_positions_outside_the_table_rotate_nothing(target):
    target.skip_if_it("trusts_indices")
    arguments = example() | {"positions": torch.tensor(BAD_POSITIONS)}
    assert torch.equal(check(target, OPERATOR, arguments)["query"], arguments["query"])

import pytest
import torch

import opyard

from ..harness import FLOATS, check, short, strided

OPERATOR = "reshape_and_cache_flash"
BAD_SLOTS = [-1, -(2**63), 48, 2**32 + 1, 2**63 - 1]  # for 3 pages of 16


def example(tokens=5, heads=2, width=24, pages=3, page_size=16, dtype=torch.bfloat16):
    key, value = (torch.randn(tokens, heads, width).to(dtype) for _ in range(2))
    return dict(
        key=key,
        value=value,
        slot_mapping=torch.randperm(pages * page_size)[:tokens].clone(),
        key_cache=torch.randn(pages, page_size, heads, width).to(dtype),
        value_cache=torch.randn(pages, page_size, heads, width).to(dtype),
    )


def settle(arguments):
    """Tokens that repeat a slot are skipped."""
    slots = arguments["slot_mapping"]
    slots[(slots[:, None] == slots).tril(-1).any(1)] = -1


@pytest.mark.smoke
def test_known_slots(target):
    arguments = example(3) | {"slot_mapping": torch.tensor([17, -1, 47])}
    found = check(target, OPERATOR, arguments)
    for name in "key", "value":
        expected = arguments[f"{name}_cache"].clone()
        expected[1, 1], expected[2, 15] = arguments[name][0], arguments[name][2]
        assert torch.equal(found[f"{name}_cache"], expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, OPERATOR, example(dtype=dtype))


@pytest.mark.parametrize(
    "sizes", [(0, 2, 8, 1, 16), (0, 2, 8, 0, 16), (7, 3, 5, 4, 3), (40, 8, 128, 3, 16)], ids=str
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes))


def test_slots_out_of_range_are_skipped(target):
    target.skip_if_it("trusts_indices")
    arguments = example() | {"slot_mapping": torch.tensor(BAD_SLOTS)}
    assert torch.equal(check(target, OPERATOR, arguments)["key_cache"], arguments["key_cache"])


def test_strided(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("key", "value", "value_cache")}
    heads_first = arguments["key_cache"].transpose(1, 2).contiguous().transpose(1, 2)
    check(target, OPERATOR, arguments | views | {"key_cache": heads_first})


def test_keys_and_values_side_by_side(target):
    arguments = {name: tensor.to(target.device) for name, tensor in example().items()}
    storage = torch.zeros(3, 16, 2, 48, dtype=torch.bfloat16, device=target.device)
    caches = {"key_cache": storage[..., :24], "value_cache": storage[..., 24:]}
    opyard.reshape_and_cache_flash(**arguments | caches, slot=target.slot)
    expected = torch.cat([arguments["key"], arguments["value"]], -1)
    assert torch.equal(storage.flatten(0, 1)[arguments["slot_mapping"]], expected)

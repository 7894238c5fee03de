import pytest
import torch

from ..harness import check, short, strided
from . import test_reshape_and_cache_flash as caching
from . import test_rotary_embedding as rotary

OPERATOR = "fused_qk_norm_rope_cache"
FREE_SIZES = {"cos_sin_cache", "query", "key_cache"}
SLACK = 2e-6
settle = caching.settle
# A GPU has another kernel for the usual heads.
each_kind_of_head = pytest.mark.parametrize("width, rotated", [(24, 16), (64, 64)])


def example(tokens=5, heads=(4, 2), width=24, rotated=16, dtype=torch.bfloat16):
    weights = {name: torch.randn(width).to(dtype) for name in ("query_weight", "key_weight")}
    cache = caching.example(tokens, heads[1], width, dtype=dtype)
    return rotary.example(tokens, heads, width, rotated, dtype) | cache | weights


@pytest.mark.smoke
def test_the_norm_then_the_clip_then_the_turn(target):
    arguments = example(1, (1, 1), 2, 2, torch.float32) | dict(
        positions=torch.tensor([0]),
        cos_sin_cache=torch.tensor([[0.0, 2]]),  # a quarter turn that doubles
        slot_mapping=torch.tensor([18]),
        query=torch.tensor([[[1.0, 7]]]),
        key=torch.tensor([[[7.0, -1]]]),
        value=torch.tensor([[[-9.0, 2]]]),
        query_weight=torch.tensor([5.0, 5]),
        key_weight=torch.tensor([1.0, 10]),
        eps=0.0,
        clip=3.0,
    )
    found = check(target, OPERATOR, arguments)
    assert found["query"].flatten().tolist() == pytest.approx([-6, 2])
    assert found["key_cache"][1, 2, 0].tolist() == pytest.approx([4, 2.8])
    assert found["value_cache"][1, 2, 0].tolist() == [-3, 2]


@pytest.mark.parametrize(
    "sizes",
    [
        (33, (8, 2), 128, 128, torch.bfloat16),
        (7, (3, 1), 64, 64, torch.float32),
        (3, (3, 1), 256, 64, torch.float16),
        (3, (2, 3), 45, 42, torch.float32),
        (0, (2, 1), 8, 8, torch.bfloat16),
    ],
    ids=short,
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes), SLACK)


@pytest.mark.parametrize(
    "keywords",
    [
        {"query_weight": None, "key_weight": None},
        {"query_weight": None, "clip": 0.7},
        {"is_neox": False, "eps": 0.5},
    ],
    ids="-".join,
)
@each_kind_of_head
def test_options(target, width, rotated, keywords):
    check(target, OPERATOR, example(width=width, rotated=rotated) | keywords, SLACK)


@each_kind_of_head
def test_strided(target, width, rotated):
    arguments = example(width=width, rotated=rotated)
    views = {name: strided(arguments[name]) for name in ("query", "key", "value", "value_cache")}
    heads_first = arguments["key_cache"].transpose(1, 2).contiguous().transpose(1, 2)
    check(target, OPERATOR, arguments | views | {"key_cache": heads_first}, SLACK)


@each_kind_of_head
def test_slots_and_positions_out_of_range(target, width, rotated):
    target.skip_if_it("trusts_indices")
    arguments = example(width=width, rotated=rotated)
    check(target, OPERATOR, arguments | {"slot_mapping": torch.tensor(caching.BAD_SLOTS)}, SLACK)
    check(target, OPERATOR, arguments | {"positions": torch.tensor(rotary.BAD_POSITIONS)}, SLACK)

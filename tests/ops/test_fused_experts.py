import pytest
import torch

from ..harness import (
    FLOATS,
    HALVES,
    INDICES,
    assert_error_within,
    assert_rounded,
    reference,
    run,
    short,
    strided,
)
from ..weights import random_order, random_routes, random_weights, unit_weights
from .test_pack_experts import packing

OPERATOR = "fused_experts"
FREE_SIZES = {"expert_map"}


def layer(tokens=5, experts=4, top_k=2, hidden=96, inner=64, groups=(32, 32), bit=4, **options):
    """The call's arguments, with the weights not yet packed."""
    gate_up = random_weights(experts, 2 * inner, hidden, groups[0], bit, **options)
    down = random_weights(experts, hidden, inner, groups[1], bit, **options)
    x = torch.randn(tokens, hidden).to(down[1].dtype)
    routes = dict(
        zip(("topk_weights", "topk_ids"), random_routes(tokens, experts, top_k), strict=True)
    )
    return dict(input=x, gate_up=gate_up, down=down, **routes, bit=bit, out=torch.empty_like(x))


def packed(arguments, pack):
    def one(name):
        order = arguments.get(f"{name}_order")
        return pack(packing(arguments[name], arguments["bit"], name == "gate_up", order))["packed"]

    return arguments | {name: one(name) for name in ("gate_up", "down")}


def packed_for_reference(arguments):
    return packed(arguments, lambda a: reference("pack_experts", a, opaque=("scales", "packed")))


def ordered(arguments):
    experts, hidden, _ = arguments["down"][0].shape
    inner = arguments["gate_up"][0].shape[1] // 2
    return arguments | dict(
        gate_up_order=random_order(experts, hidden), down_order=random_order(experts, inner)
    )


def example():
    return packed_for_reference(ordered(layer())) | {"expert_map": torch.arange(4).int()}


def compute(target, arguments):
    return run(target, OPERATOR, packed(arguments, lambda a: run(target, "pack_experts", a)))["out"]


def check(target, arguments):
    found = compute(target, arguments)
    exact = reference(OPERATOR, packed_for_reference(arguments), opaque=("gate_up", "down"))["out"]
    # The activation between the projections is rounded too, and a GPU may round more.
    slack, limit = (4, 2.5) if target.device.type == "cpu" else (8, 3)
    assert_rounded(found, exact, slack=slack * torch.finfo(found.dtype).eps)
    assert_error_within(limit, found, exact)
    return found


@pytest.mark.smoke
def test_known_values(target):
    # Gate and up are 32, silu(32) is 32, and down adds 64 of their products.
    arguments = layer(1, 2, 2, 32, 64) | dict(
        input=torch.ones(1, 32).bfloat16(),
        gate_up=unit_weights(2, 128, 32, 32),
        down=unit_weights(2, 32, 64, 32),
        topk_weights=torch.tensor([[0.25, 0.5]]),
    )
    assert check(target, arguments).unique().tolist() == [0.75 * 64 * 32 * 32]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_variants(target, dtype, bit, zeros):
    check(target, layer(9, 8, 3, 256, 128, (128, 64), bit, dtype=dtype, zeros=zeros))


@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize(
    "sizes",
    [
        (0, 4, 2, 64, 64, (32, 32)),
        (3, 4, 0, 64, 64, (32, 32)),
        (1, 1, 1, 32, 32, (32, 32)),
        (1, 32, 8, 1024, 512, (128, 128)),
        (20, 4, 2, 288, 160, (96, 160)),
        (33, 4, 2, 384, 96, (384, 32)),
        (5, 4, 2, 768, 256, (384, 256)),
        (300, 3, 2, 160, 256, (32, 256)),
        (70, 300, 8, 64, 32, (64, 32)),
    ],
    ids=str,
)
def test_sizes(target, sizes, bit):
    check(target, layer(*sizes, bit))


@pytest.mark.parametrize(
    ("dtype", "bit"), [(HALVES[0], 4), (HALVES[1], 4), (HALVES[0], 8), (HALVES[1], 8)], ids=short
)
@pytest.mark.parametrize("groups", [(128, 128), (32, 64)], ids=str)
@pytest.mark.parametrize("tokens", [3, 14, 24, 50, 130, 500])
def test_every_size_of_block(target, tokens, groups, dtype, bit):
    """Uneven shares give one call blocks of many sizes."""
    arguments = layer(tokens, 8, 2, 384, 256, groups, bit, dtype=dtype)
    arguments["topk_ids"] = (torch.randn(tokens, 8) + torch.arange(8) / 3).topk(2).indices
    check(target, arguments)


@pytest.mark.parametrize("sizes", [(1, 3, 2, 2176, 128), (2, 3, 2, 128, 8320)], ids=str)
def test_long_rows_that_blocks_share(target, sizes):
    check(target, layer(*sizes, (128, 128)))


@pytest.mark.parametrize("top_k", [1, 2, 3, 6, 8, 10])
@pytest.mark.parametrize(("hidden", "inner"), [(384, 128), (256, 384), (128, 1152)])
def test_a_lone_token(target, top_k, hidden, inner):
    arguments = layer(1, 12, top_k, hidden, inner, (128, 128))
    check(target, arguments)
    check(target, arguments | {"out": strided(arguments["out"])})
    arguments["topk_ids"][0, 0], arguments["topk_weights"][0, 0] = -1, torch.nan
    check(target, ordered(arguments))


def test_more_tasks_than_a_gpu_has_multiprocessors(target):
    check(target, layer(900, 40, 4, 1152, 128, (128, 128)))


@pytest.mark.parametrize("tokens", [4, 16, 100])
def test_orders_maps_and_repeats_with_whole_slabs(target, tokens):
    arguments = ordered(layer(tokens, 4, 2, 256, 128, (128, 128)))
    ids = torch.randint(-1, 5, (tokens, 2)) * (torch.rand(tokens, 2) < 0.4)
    check(target, arguments | dict(topk_ids=ids, expert_map=torch.tensor([2, -1, 0, 3]).int()))


@pytest.mark.parametrize(("shares", "ids"), list(zip(FLOATS, INDICES, strict=True)), ids=short)
def test_route_dtypes(target, shares, ids):
    arguments = layer()
    arguments["topk_weights"] = arguments["topk_weights"].to(shares)
    check(target, arguments | {"topk_ids": arguments["topk_ids"].to(ids)})


def test_strided(target):
    arguments = layer()
    check(target, arguments | {name: strided(arguments[name]) for name in ("input", "out")})


@pytest.mark.parametrize("bit", [4, 8])
def test_channel_orders(target, bit):
    check(target, ordered(layer(40, bit=bit)))


@pytest.mark.parametrize("expert_map", [None, torch.tensor([-1, 3, 9, 0, 1, 2]).int()])
def test_routes_out_of_range_add_nothing(target, expert_map):
    arguments = layer(4) | {"expert_map": expert_map}
    arguments["topk_ids"] = torch.tensor([[1, -1], [6, 2**40], [0, 2], [4, 3]])
    arguments["topk_weights"][1] = torch.nan
    arguments["input"][1] = torch.nan
    assert not check(target, arguments)[1].any()


def test_one_expert_twice_for_a_token(target):
    arguments = layer(60)
    check(target, arguments | {"topk_ids": torch.full_like(arguments["topk_ids"], 2)})


def test_a_token_does_not_depend_on_its_batch(target):
    if (target.platform, target.slot) != ("cpu", 0):
        pytest.skip("only the CPU kernel promises it")
    arguments = layer(200, hidden=256, groups=(128, 64))
    whole = compute(target, arguments)
    for part in slice(7, 8), slice(90, 101), slice(20, 60):
        rows = {
            name: arguments[name][part] for name in ("input", "topk_weights", "topk_ids", "out")
        }
        assert torch.equal(compute(target, arguments | rows), whole[part])

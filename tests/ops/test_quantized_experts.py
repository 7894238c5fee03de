from itertools import permutations

import pytest
import torch

from ops.common.formats import Layout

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
from ..packing import Unpacked, random_unpacked
from ..targets import EMULATED
from ..weights import INTEGER_FORMATS, random_order, random_routes, unit_weights

OPERATOR = "quantized_experts"
FREE_SIZES = {"expert_map"}
ROUNDS_INSIDE = True
EMULATED_LIMITS = ("topk_weights", "routes <= 200"), ("gate_up", "E <= 16")
# test_formats.py has fewer cases, for every format.
each_format = pytest.mark.parametrize("format", INTEGER_FORMATS)


def layer(
    tokens=5,
    experts=4,
    top_k=2,
    hidden=96,
    inner=64,
    groups=(32, 32),
    format="int4",
    dtype=torch.bfloat16,
    zeros=True,
):
    def weights(rows, columns, group_size, gated):
        layout = Layout(format, group_size, dtype, gated, reordered=False)
        return random_unpacked(experts, rows, columns, layout, zeros)

    topk_weights, topk_ids = random_routes(tokens, experts, top_k)
    return dict(
        input=torch.randn(tokens, hidden).to(dtype),
        gate_up=weights(2 * inner, hidden, groups[0], gated=True),
        down=weights(hidden, inner, groups[1], gated=False),
        topk_weights=topk_weights,
        topk_ids=topk_ids,
        out=torch.empty(tokens, hidden, dtype=dtype),
    )


def ordered(arguments, names=("gate_up", "down")):
    arguments = dict(arguments)
    for name in names:
        weights = arguments[name]
        experts, _, groups = weights.scales.shape
        order = random_order(experts, groups * weights.layout.group_size)
        arguments |= {name: weights._replace(order=order), f"{name}_order": order}
    return arguments


def with_biases(arguments):
    """They are large enough for gpt-oss's activation to clamp some gates and ups."""
    experts, rows, _ = arguments["gate_up"].scales.shape
    x = arguments["input"]
    return arguments | {
        "gate_up_bias": torch.randn(experts, rows).to(x.dtype),
        "down_bias": torch.randn(experts, x.shape[1]).to(x.dtype),
        "swiglu_limit": 1.5,
    }


def example():
    return with_biases(ordered(layer())) | {"expert_map": torch.arange(4).int()}


def compute(target, arguments):
    return run(target, OPERATOR, arguments)["out"]


def assert_right(found, exact, on_the_host, rounds_twice=False):
    # The activation between the projections is rounded too, and a GPU may round more.
    slack, roundings = (4, 2.5) if on_the_host else (8, 3)
    ulps = 0
    if rounds_twice:  # its rounded products make a large element's error follow that element's size
        slack, roundings, ulps = 14, 5, 2
    assert_rounded(found, exact, slack * torch.finfo(found.dtype).eps, ulps)
    assert_error_within(roundings, found, exact)


def check(target, arguments):
    found = compute(target, arguments)
    exact, rounds_twice = reference(OPERATOR, arguments)["out"], "rounds_twice" in target.deviations
    assert_right(found, exact, target.device.type == "cpu", rounds_twice)
    return found


@pytest.mark.smoke
def test_known_values(target):
    # Gate and up are 32, silu(32) is 32, and down adds 64 of their products.
    arguments = layer(1, 2, 2, 32, 64) | dict(
        input=torch.ones(1, 32).bfloat16(),
        gate_up=Unpacked(*unit_weights(2, 128, 32, 32), gated=True),
        down=Unpacked(*unit_weights(2, 32, 64, 32)),
        topk_weights=torch.tensor([[0.25, 0.5]]),
    )
    assert check(target, arguments).unique().tolist() == [0.75 * 64 * 32 * 32]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@each_format
@pytest.mark.parametrize("zeros", [False, True])
def test_variants(target, dtype, format, zeros):
    check(target, layer(9, 8, 3, 256, 128, (128, 64), format, dtype=dtype, zeros=zeros))


@each_format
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
def test_sizes(target, sizes, format):
    check(target, layer(*sizes, format))


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@each_format
@pytest.mark.parametrize("groups", [(128, 128), (32, 64)], ids=str)
@pytest.mark.parametrize("tokens", [3, 14, 24, 50, 130, 500])
def test_every_size_of_block(target, tokens, groups, dtype, format):
    """Experts with unequal numbers of tokens give one call blocks of many sizes."""
    arguments = layer(tokens, 8, 2, 384, 256, groups, format, dtype=dtype)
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
    check(target, layer(900, 40, 4, 128 if EMULATED else 1152, 128, (128, 128)))


@pytest.mark.parametrize("tokens", [4, 16, 100])
def test_orders_maps_and_repeats_with_whole_slabs(target, tokens):
    arguments = ordered(layer(tokens, 4, 2, 256, 128, (128, 128)))
    ids = torch.randint(-1, 5, (tokens, 2)) * (torch.rand(tokens, 2) < 0.4)
    check(target, arguments | dict(topk_ids=ids, expert_map=torch.tensor([2, -1, 0, 3]).int()))


@pytest.mark.parametrize(
    ("routing_weights", "ids"), list(zip(FLOATS, INDICES, strict=True)), ids=short
)
def test_route_dtypes(target, routing_weights, ids):
    arguments = layer()
    arguments["topk_weights"] = arguments["topk_weights"].to(routing_weights)
    check(target, arguments | {"topk_ids": arguments["topk_ids"].to(ids)})


@pytest.mark.parametrize("hidden_act", ["silu", "gelu", "gelu_tanh", "swigluoai"])
@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        ((1, 4, 2, 256, 128, (128, 128)), torch.bfloat16),
        ((40, 4, 2, 256, 128, (128, 128)), torch.float16),
        ((9, 12, 10, 96, 160), torch.bfloat16),
    ],
    ids=str,
)
def test_activations_and_biases(target, sizes, dtype, hidden_act):
    arguments = with_biases(layer(*sizes, dtype=dtype)) | {"hidden_act": hidden_act}
    arguments["topk_ids"][-1, 0] = -1
    check(target, arguments)


@pytest.mark.parametrize("absent", ["gate_up_bias", "down_bias"])
def test_one_bias_alone(target, absent):
    check(target, with_biases(layer(1, 4, 2, 128, 128, (128, 128))) | {absent: None})


def test_gpt_oss_clamps_and_weighs_its_bias(target):
    # With an input of 0, gates of 10 and ups of -10 give activations of 7 * sigmoid(11.9) * -6.
    arguments = layer(1, 2, 2, 32, 32) | dict(
        input=torch.zeros(1, 32).bfloat16(),
        down=Unpacked(*unit_weights(2, 32, 32, 32)),
        gate_up_bias=torch.tensor([[10] * 32 + [-10] * 32] * 2).bfloat16(),
        down_bias=torch.full((2, 32), 64).bfloat16(),
        topk_weights=torch.tensor([[0.5, 0.5]]),
        hidden_act="swigluoai",
    )
    assert check(target, arguments).unique().tolist() == [32 * -42 + 64]


def test_strided(target):
    arguments = layer()
    check(target, arguments | {name: strided(arguments[name]) for name in ("input", "out")})


@each_format
def test_channel_orders(target, format):
    check(target, ordered(layer(40, format=format)))


@pytest.mark.parametrize("name", ["gate_up", "down"])
def test_an_order_for_one_projection_only(target, name):
    check(target, ordered(layer(), [name]))


@pytest.mark.parametrize(("first", "second"), list(permutations(INTEGER_FORMATS)))
@pytest.mark.parametrize("tokens", [1, 9, 100])
def test_the_projections_may_differ_in_format(target, tokens, first, second):
    sizes = tokens, 4, 2, 256, 128, (128, 64)
    check(target, layer(*sizes, first) | {"down": layer(*sizes, second)["down"]})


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

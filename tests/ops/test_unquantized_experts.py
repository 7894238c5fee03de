import pytest
import torch

from ..harness import HALVES, assert_error_within, assert_rounded, reference, run, short, strided
from ..weights import random_routes

OPERATOR = "unquantized_experts"
ROUNDS_INSIDE = True


def layer(tokens=5, experts=4, top_k=2, hidden=40, inner=24, dtype=torch.bfloat16):
    topk_weights, topk_ids = random_routes(tokens, experts, top_k)
    return dict(
        input=torch.randn(tokens, hidden).to(dtype),
        gate_up=(torch.randn(experts, 2 * inner, hidden) / hidden**0.5).to(dtype),
        down=(torch.randn(experts, hidden, inner) / inner**0.5).to(dtype),
        topk_weights=topk_weights,
        topk_ids=topk_ids,
        out=torch.empty(tokens, hidden, dtype=dtype),
    )


def example():
    biases = {"gate_up_bias": torch.randn(4, 48), "down_bias": torch.randn(4, 40)}
    return layer(20) | {name: bias.bfloat16() for name, bias in biases.items()}


def check(target, arguments):
    found, exact = run(target, OPERATOR, arguments)["out"], reference(OPERATOR, arguments)["out"]
    # The activation between the projections is rounded too.
    assert_rounded(found, exact, slack=4 * torch.finfo(found.dtype).eps)
    assert_error_within(2.5, found, exact)
    return found


@pytest.mark.smoke
def test_known_values(target):
    # Gate and up are 32, silu(32) is 32, and down adds 8 of their products.
    arguments = layer(1, 2, 2, 32, 8) | {"topk_weights": torch.tensor([[0.25, 0.5]])}
    for name in "input", "gate_up", "down":
        arguments[name].fill_(1)
    assert check(target, arguments).unique().tolist() == [0.75 * 8 * 32 * 32]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize(
    "sizes", [(0, 2, 1, 8, 8), (3, 2, 0, 8, 8), (70, 2, 2, 9, 5), (2, 3, 2, 300, 111)], ids=str
)
def test_sizes(target, sizes, dtype):
    check(target, layer(*sizes, dtype))


@pytest.mark.parametrize("hidden_act", ["silu", "gelu", "gelu_tanh", "swigluoai"])
def test_activations_and_biases(target, hidden_act):
    check(target, example() | {"hidden_act": hidden_act, "swiglu_limit": 1.5})


def test_routes_out_of_range_add_nothing(target):
    arguments = layer(tokens=3) | {"topk_ids": torch.tensor([[0, -1], [4, -1], [2**32, 3]])}
    arguments["topk_weights"][1] = torch.nan
    arguments["input"] = strided(arguments["input"])
    assert not check(target, arguments)[1].any()


def test_a_token_does_not_depend_on_its_batch(target):
    if target.slot != 0:
        pytest.skip("only our kernels promise it")
    arguments = layer(tokens=9)
    rows = {name: arguments[name][7:8] for name in ("input", "topk_weights", "topk_ids", "out")}
    alone = run(target, OPERATOR, arguments | rows)["out"]
    assert torch.equal(alone, run(target, OPERATOR, arguments)["out"][7:8])

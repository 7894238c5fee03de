import pytest
import torch

import opyard

from ..harness import HALVES, assert_rounded, reference, run, short, strided
from ..targets import on

OPERATOR = "fused_norm_router"
ROUNDS_INSIDE = True
NO_EXTREMES = {"input", "residual", "norm_weight", "router_weight"}


def example(tokens=3, hidden=64, experts=6, top_k=2, dtype=torch.bfloat16, **keywords):
    x, residual = torch.randn(2, tokens, hidden).to(dtype)
    return dict(
        input=x,
        residual=residual,
        norm_weight=torch.randn(hidden).to(dtype),
        router_weight=(torch.randn(experts, hidden) * hidden**-0.5).to(dtype),
        router_bias=torch.randn(experts).to(dtype),
        out=torch.empty_like(x),
        residual_out=torch.empty_like(x),
        topk_weights=torch.empty(tokens, top_k),
        topk_indices=torch.empty(tokens, top_k, dtype=torch.int32),
        **keywords,
    )


def check(target, arguments):
    """Each step is compared on what the step before it really gave."""
    found = run(target, OPERATOR, arguments)
    assert_rounded(found["residual_out"], reference(OPERATOR, arguments)["residual_out"])
    summed = {"input": torch.zeros_like(found["out"]), "residual": found["residual_out"]}
    assert_rounded(found["out"], reference(OPERATOR, arguments | summed)["out"])

    logits = found["out"].double() @ arguments["router_weight"].double().T
    if arguments["router_bias"] is not None:
        logits += arguments["router_bias"]
    routing = arguments | {"gating_output": logits}
    exact = reference("grouped_topk_softmax", routing)
    assert torch.equal(found["topk_indices"], exact["topk_indices"])
    torch.testing.assert_close(
        found["topk_weights"].double(), exact["topk_weights"], rtol=3e-5, atol=0
    )
    return found


@pytest.mark.smoke
def test_known_values(target):
    arguments = example(1, 32, 3, eps=0.0, residual_scale=0.5, routed_scaling_factor=2.0)
    arguments["input"].fill_(2)
    arguments["residual"].fill_(3)
    arguments["norm_weight"].fill_(0.25)
    arguments["router_weight"].zero_()[2, :4] = 1
    arguments["router_bias"].copy_(torch.tensor([0, 1, 0]))
    found = check(target, arguments | {"renormalize": True})
    assert (found["residual_out"] == 4).all() and (found["out"] == 0.25).all()
    assert found["topk_indices"].tolist() == [[1, 2]]
    assert found["topk_weights"][0].tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 2048, 128, 8),
        (11, 2880, 32, 4),
        (9, 96, 200, 40),
        (2, 33, 5, 5),
        (300, 64, 9, 2),
        (0, 64, 4, 1),
    ],
    ids=str,
)
def test_sizes(target, sizes, dtype):
    check(target, example(*sizes, dtype))


def test_no_bias_and_wide_indices(target):
    arguments = example()
    check(
        target, arguments | {"router_bias": None, "topk_indices": arguments["topk_indices"].long()}
    )


def test_strided(target):
    arguments = example()
    names = "input", "residual", "router_weight", "out", "residual_out"
    check(target, arguments | {name: strided(arguments[name]) for name in names})


def test_in_place(target):
    arguments = example(9, 512)
    expected = check(target, arguments)
    arguments = on(target.device, arguments)
    arguments |= {"out": arguments["input"], "residual_out": arguments["residual"]}
    opyard.fused_norm_router(**arguments, slot=target.slot)
    for name, tensor in expected.items():
        assert torch.equal(arguments[name].cpu(), tensor)

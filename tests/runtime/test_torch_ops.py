"""`torch.ops.opyard`, and the modules under `torch.compile`."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import opyard
import opyard.torch_ops

from ..harness import SPECS
from ..nn.test_experts import E, H, on, weights
from ..targets import platform_of
from ..weights import random_routes
from .test_bad_input import cases_of


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    torch.compiler.reset()


def example(operator, device):
    if not set(opyard.slots(operator, platform_of(device))) & {0, 31}:
        pytest.skip(f"only a provider, with limits of its own, serves {operator} here")
    given = cases_of(operator).example()

    def argument(parameter):
        value = given.get(parameter.name)
        if not isinstance(value, torch.Tensor):
            return value
        # What a call leaves unwritten must compare equal too.
        return (torch.zeros_like(value) if parameter.is_output else value).to(device)

    return [argument(parameter) for parameter in SPECS[operator].parameters]


def copies(arguments):
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in arguments]


def bits(arguments):
    return [
        v.flatten().view(torch.uint8).tolist() for v in arguments if isinstance(v, torch.Tensor)
    ]


@pytest.mark.parametrize("operator", opyard.operators())
def test_opcheck(operator, device):
    results = torch.library.opcheck(getattr(torch.ops.opyard, operator), example(operator, device))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("operator", opyard.operators())
def test_an_operator_compiles_with_dynamic_sizes(operator, device):
    arguments = example(operator, device)
    found, expected = copies(arguments), copies(arguments)
    getattr(opyard, operator)(*expected)
    call = getattr(torch.ops.opyard, operator)
    torch.compile(lambda *values: call(*values), fullgraph=True, dynamic=True)(*found)
    assert bits(found) == bits(expected) != bits(arguments)


@pytest.mark.needs("rms_norm")
def test_errors_and_slots_pass_through():
    x = torch.ones(2, 8)
    with pytest.raises(opyard.UnsupportedError, match=r"^rms_norm: slot: 5 is not active"):
        torch.ops.opyard.rms_norm(x, x[0], 0.1, torch.empty_like(x), slot=5)


@pytest.mark.needs("fused_experts", "wna16_gemm")
def test_one_graph_serves_every_token_count(device):
    experts = opyard.Experts(*weights(device))
    linear = opyard.Linear.quantize(*on(device, torch.randn(H, H) / 10, torch.randn(H)))

    def layer(x, shares, ids):
        return linear(experts(linear(x * 2), shares, ids)[None])

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(layer, backend=counter, fullgraph=True, dynamic=True)
    for tokens in 5, 3, 70:
        batch = on(device, torch.randn(tokens, H).bfloat16(), *random_routes(tokens, E, 2))
        assert torch.equal(compiled(*batch), layer(*batch))
    assert counter.frame_count == 1

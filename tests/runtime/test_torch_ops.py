"""`torch.ops.opyard`, and the modules under `torch.compile`."""

import copy

import pytest
import torch
import torch._inductor.config
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_leaves

import opyard
import opyard.torch_ops

from ..guarded import as_bits
from ..harness import cases_of
from ..nn.test_experts import E, H, on, weights
from ..packing import packed_for
from ..targets import SPECS, default_target, platform_of
from ..weights import random_routes

# torch's graphs cannot hold an operator that both writes a tensor and returns a number.
OPERATORS = [name for name in opyard.operators() if not SPECS[name].returns_layout]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # By default Inductor takes longer to set itself up than to compile what is here.
    quick = {"compile_threads": 1, "cpp.vec_isa_ok": False}
    if hasattr(torch._inductor.config, "cpp_cache_precompile_headers"):  # torch 2.7 lacks it
        quick["cpp_cache_precompile_headers"] = False
    with torch._inductor.config.patch(quick):
        yield


def is_ours(operator, device):
    return opyard.slots(operator, platform_of(device))[:1] in ([0], [31])


def example(operator, device):
    """The positional arguments and the keywords, each a tensor of its own."""
    spec = SPECS[operator]
    given = packed_for(default_target(operator, device), operator, cases_of(operator).example())

    def argument(parameter):
        value = given.get(parameter.name)
        if not torch.is_tensor(value):
            return value
        if parameter in spec.outputs:  # what a call leaves unwritten must compare equal too
            return torch.zeros_like(value, device=device)
        return value.to(device, copy=True)

    keywords = {p.name: argument(p) for p in spec.keywords if p.name in given}
    return tuple(map(argument, spec.positional)), keywords


def bits(call):
    return [as_bits(value).tolist() for value in tree_leaves(call) if torch.is_tensor(value)]


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_schema_says_what_is_written(operator, device):
    if not is_ours(operator, device):
        pytest.skip(f"only a provider, with limits of its own, serves {operator} here")
    checks = "test_schema", "test_faketensor"
    function = getattr(torch.ops.opyard, operator)
    results = torch.library.opcheck(function, *example(operator, device), test_utils=checks)
    assert results == dict.fromkeys(checks, "SUCCESS")


def test_all_operators_compile_with_dynamic_sizes(device):
    """One graph, since each compilation costs seconds."""
    before = {name: example(name, device) for name in OPERATORS if is_ours(name, device)}
    found, expected = copy.deepcopy(before), copy.deepcopy(before)

    def call_each(functions, calls):
        for name, (arguments, keywords) in calls.items():
            getattr(functions, name)(*arguments, **keywords)

    call_each(opyard, expected)
    torch.compile(call_each, fullgraph=True, dynamic=True)(torch.ops.opyard, found)
    for name in before:
        assert bits(found[name]) == bits(expected[name]) != bits(before[name]), name


@pytest.mark.needs("rms_norm")
def test_errors_and_slots_pass_through():
    x = torch.ones(2, 8)
    with pytest.raises(opyard.UnsupportedError, match=r"^rms_norm: slot: 5 is not active"):
        torch.ops.opyard.rms_norm(x, x[0], 0.1, torch.empty_like(x), slot=5)


@pytest.mark.needs("fused_experts", "wna16_gemm")
def test_one_graph_serves_every_token_count(device):
    experts = opyard.Experts(*weights(device))
    linear = opyard.Linear.quantize(*on(device, torch.randn(H, H) / 10, torch.randn(H)))

    def layer(x, routing_weights, ids):
        return linear(experts(linear(x * 2), routing_weights, ids)[None])

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(layer, backend=counter, fullgraph=True, dynamic=True)
    for tokens in 5, 3, 70:
        batch = on(device, torch.randn(tokens, H).bfloat16(), *random_routes(tokens, E, 2))
        assert torch.equal(compiled(*batch), layer(*batch))
    assert counter.frame_count == 1

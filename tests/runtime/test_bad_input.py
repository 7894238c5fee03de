"""Every operator's example with one thing wrong: the error names it, and nothing is written."""

import re
from math import inf, nan

import pytest
import torch

import opyard
from opyard._check.expressions import Expression

from ..drawn_calls import with_odd_strides
from ..guarded import same_bytes
from ..harness import cases_of
from ..targets import SPECS
from .calls import Call

OPERATORS = opyard.operators()
TENSORS = [
    pytest.param(name, tensor, id=f"{name}-{tensor.name}")
    for name in OPERATORS
    for tensor in SPECS[name].tensors
]
ATTRIBUTES = [
    pytest.param(name, attribute, id=f"{name}-{attribute.name}")
    for name in OPERATORS
    for attribute in SPECS[name].attributes
]
NAMES = [None, 0, "", "no such name", "int4\0", b"int4"]
# By an attribute's type: what is wrong whatever its rules say, and what to try its rules on.
NEVER_RIGHT = {
    "int": [None, "4", 4.0, True, 2**31, -(2**31) - 1, 2**70],
    "int64": [None, "4", 4.0, True, 2**63, -(2**63) - 1],
    "float": [None, "1", True, nan, inf, -inf],
    "bool": [None, "no", 2],
    "enum": NAMES,
    "format": [*NAMES, 4, "INT4"],
    "layout": [None, "int4", 4.0, True, -1, 0, 4, 2**63 - 1, 2**70],
}
INTEGERS = [-1, 0, 3, 2**31 - 1]
FOR_THE_RULES = {"int": INTEGERS, "int64": INTEGERS, "float": [-1e39, -1.0, 0.0, 1e-30, 1e39]}


def tensor_of(call, spec):
    """The example has every tensor, except one that a rule bars beside the others."""
    if call.arguments.get(spec.name) is None:
        assert spec.optional and spec.rules, f"example() should give {spec.name}"
        pytest.skip(f"the example has no {spec.name}")
    return call.arguments[spec.name]


def skip_if_only_linked(call):
    if call.target.is_linked:
        pytest.skip("a provider may have limits of its own")


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_examples_are_sound(operator, device):
    call = Call(operator, device)
    skip_if_only_linked(call)
    call.run()
    for name, tensor in call.tensors.items():
        assert tensor.is_unchanged() != tensor.is_written, name


@pytest.mark.parametrize("operator", OPERATORS)
def test_an_argument_left_out_has_its_default(operator, device):
    def written(name, **default):
        torch.default_generator.manual_seed(0)
        call = Call(operator, device)
        skip_if_only_linked(call)
        call.arguments.pop(name, None)
        try:
            call.run(**default)
        except opyard.ArgumentError as error:  # the example's other arguments need this one
            return str(error)
        return [tensor.memory for tensor in call.tensors.values()]

    with_defaults = [parameter for parameter in SPECS[operator].keywords if parameter.has_default]
    if not with_defaults:
        pytest.skip("it has no defaults")
    for parameter in with_defaults:
        left_out = written(parameter.name)
        given = written(parameter.name, **{parameter.name: parameter.default})
        if isinstance(given, str):
            assert left_out == given
        else:
            assert all(map(same_bytes, left_out, given)), parameter.name


@pytest.mark.parametrize(("operator", "spec"), TENSORS)
def test_each_tensor(operator, spec, device):
    call, name = Call(operator, device), spec.name
    good = tensor_of(call, spec)

    def refuses(message, value):
        call.refuses(f"{name}: {message}", **{name: value})

    refuses("expected a tensor, got list", [1])
    refuses("its dtype is float64 but must be", good.new_empty(good.shape, dtype=torch.float64))
    refuses("has 7 axes, and the limit is 6", good.new_empty([1] * 7))
    refuses("expected shape", good.new_empty([]))
    refuses("cannot be read through DLPack", good.to("meta"))
    if not spec.optional:
        refuses("is required", None)
    if good.shape[-1] > 1 and not spec.any_strides:
        refuses(".*must be contiguous", good.new_empty(*good.shape, 2)[..., 0])
    if spec.alignment:
        refuses("its address must be", good.new_empty(good.numel() + 1)[1:].view(good.shape))
    if spec.alignment and spec.strided and good.numel() > good.shape[-1]:
        refuses("its strides must be multiples of", with_odd_strides(good))
    if device.type != "cpu" and len(call.tensors) > 1:
        # A build without the CPU platform calls the host "DLPack device 1".
        call.refuses(r"\w+: is on [\w ]+:0, but \w+ is on", **{name: good.cpu()})
    if name not in getattr(cases_of(operator), "FREE_SIZES", ()):
        messages = [text for t in SPECS[operator].tensors for text in t.messages.values()]
        causes = "|".join(["expected shape", "needs", *map(re.escape, messages)])
        for axis in range(good.ndim):
            shape = list(good.shape)
            shape[axis] += 1
            call.refuses(rf"\w+: ({causes})", **{name: good.new_empty(shape)})


@pytest.mark.parametrize(("operator", "spec"), [t for t in TENSORS if t.values[1].is_written])
def test_a_written_tensor_may_overlap_nothing(operator, spec, device):
    call = Call(operator, device)
    written = tensor_of(call, spec)
    for other in call.tensors.keys() - {spec.name}:
        tensor = call.arguments[other]
        memory = torch.zeros(16 + tensor.nbytes + written.nbytes, dtype=torch.uint8, device=device)
        start = (tensor.nbytes - 1) // 16 * 16
        shared = {
            other: memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape),
            spec.name: memory[start:][: written.nbytes].view(written.dtype).view(written.shape),
        }
        call.refuses(f"({spec.name}: overlaps {other}|{other}: overlaps {spec.name})", **shared)
        assert not memory.any()
    if spec.strided:
        repeated = written[:1].expand_as(written)
        call.refuses(f"{spec.name}: its strides make", **{spec.name: repeated})


@pytest.mark.parametrize(("operator", "spec"), ATTRIBUTES)
def test_each_attribute(operator, spec, device):
    call, name = Call(operator, device), spec.name
    for value in NEVER_RIGHT[spec.type]:
        if isinstance(value, float) and name in getattr(cases_of(operator), "ANY_NUMBER", ()):
            continue
        if value is not None or not spec.optional:
            call.refuses(f"{name}: ", **{name: value})
    if spec.type == "int" and not spec.rules:
        call.refuses(f"{name}: ", **{name: -1})
    defaults = {parameter.name: parameter.default for parameter in SPECS[operator].parameters}
    for value in FOR_THE_RULES.get(spec.type, []):
        values = defaults | call.arguments | {name: value}
        if broken := next((rule for rule in spec.rules if not Expression.of(rule)(values)), None):
            message = spec.messages.get(broken, f"needs {broken}")
            call.refuses(f"{name}: {re.escape(message)}", **{name: value})


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_options_of_every_call(operator, device):
    call = Call(operator, device)
    for slot in -1, 32, "0", 0.0:
        call.refuses("slot: ", slot=slot)
    call.refuses(r"slot: 5 is not active on \w+, which has \d", opyard.UnsupportedError, slot=5)
    call.refuses("platform: 'tpu' is not one of ", platform="tpu")
    if call.target.is_linked:
        return  # the provider's limits come before these
    call.refuses("stream: expected an integer", stream="main")
    call.refuses("workspace: expected a tensor", workspace=1024)
    call.refuses("workspace: ", workspace=call.arguments[SPECS[operator].written[0].name])


@pytest.mark.parametrize(
    ("operator", "name", "value", "message"),
    [
        ("moe_wna16_gemm", "bit", 3, r"bit: needs bit in \(4, 8\), got bit = 3"),
        ("moe_wna16_gemm", "top_k", 3, r"topk_weights: .* multiply to 15, got \[5, 2\]"),
        ("moe_wna16_gemm", "b_scales", (4, 72, 8), "b_scales: .* got group_size = 16"),
        ("moe_wna16_gemm", "b_scales", (4, 72, 0), "b_scales: needs G >= 1"),
        ("moe_align_block_size", "sorted_token_ids", (9,), "sorted_token_ids: needs L >= worst"),
        ("moe_align_block_size", "expert_ids", (4,), "expert_ids: needs blocks >="),
        ("moe_align_block_size", "topk_ids", (4, 2), "sorted_token_ids: needs L >= worst"),
        ("topk_softmax", "topk_weights", (3, 9), "topk_weights: needs 1 <= top_k <= E"),
        ("moe_sum", "topk_ids", None, "expert_map: needs topk_ids is not None"),
        ("rms_norm", "out", (1, 3, 40), r"out: expected shape \[..., H\] = \[3, 40\], got \[1, 3"),
        ("fused_experts", "bit", 8, "gate_up: needs"),
        ("awq_marlin_repack", "size_n", 32, "size_n: needs"),
    ],
)
def test_rules(operator, name, value, message, device):
    if operator not in OPERATORS:
        pytest.skip(f"OPYARD_OPS left out {operator}")
    call = Call(operator, device)
    value = call.arguments[name].new_empty(value) if isinstance(value, tuple) else value
    call.refuses(message, **{name: value})


@pytest.mark.needs("fused_experts")
def test_a_workspace_that_is_too_small(device):
    call = Call("fused_experts", device)
    size = opyard.workspace_size("fused_experts", **call.arguments)
    workspace = torch.empty(size - 1, dtype=torch.uint8, device=device)
    call.refuses(f"workspace: needs {size} bytes, got {size - 1}", workspace=workspace)


@pytest.mark.needs("rms_norm")
def test_in_place_means_the_very_same_view(device):
    rows = torch.ones(4, 40, dtype=torch.bfloat16, device=device)
    Call("rms_norm", device).refuses("out: overlaps input", input=rows[:3], out=rows[1:])


@pytest.mark.needs("copy")
def test_in_place_means_the_same_dtype_too(device):
    """Each wider element that is written would spoil two that are still to be read."""
    wide = torch.ones(40, device=device)
    Call("copy", device).refuses("out: overlaps input", input=wide.view(torch.half)[:40], out=wide)


@pytest.mark.needs("gemm")
def test_in_place_is_only_for_the_inputs_that_allow_it(device):
    a, b = (torch.ones(8, 8, device=device) for _ in range(2))
    Call("gemm", device).refuses("out: overlaps b", a=a, b=b, c=b, out=b)

"""Every operator's example with one thing wrong: the error names it, and nothing is written."""

from importlib import import_module

import pytest
import torch

import opyard

from ..harness import SPECS, guard
from ..targets import platform_of

OPERATORS = opyard.operators()
TENSORS = [
    pytest.param(name, tensor, id=f"{name}-{tensor.name}")
    for name in OPERATORS
    for tensor in SPECS[name].tensors
]


def cases_of(operator):
    return import_module(f"tests.ops.test_{operator}")


class Call:
    def __init__(self, operator, device):
        self.slots = opyard.slots(operator, platform_of(device))
        if not self.slots:
            pytest.skip(f"{operator} has no slot on {device} in this build")
        self.operator = operator
        self.tensors, values = guard(operator, cases_of(operator).example(), device)
        self.arguments = dict(
            zip((p.name for p in SPECS[operator].parameters), values, strict=True)
        )

    def refuses(self, message, error=opyard.ArgumentError, **changes):
        with pytest.raises(error, match=f"^{self.operator}: {message}"):
            getattr(opyard, self.operator)(**self.arguments | changes)
        for name, tensor in self.tensors.items():
            assert torch.equal(tensor.memory, tensor.before), name


@pytest.mark.parametrize("operator", OPERATORS)
def test_the_examples_are_sound(operator, device):
    call = Call(operator, device)
    if call.slots == [16]:
        pytest.skip("a provider may have limits of its own")
    getattr(opyard, operator)(**call.arguments)
    assert not all(torch.equal(t.memory, t.before) for t in call.tensors.values())


@pytest.mark.parametrize(("operator", "spec"), TENSORS)
def test_each_tensor(operator, spec, device):
    call, name = Call(operator, device), spec.name
    good = call.arguments[name]

    def refuses(message, value):
        call.refuses(f"{name}: {message}", **{name: value})

    refuses("expected a tensor, got list", [1])
    refuses("its dtype is float64 but must be", good.new_empty(good.shape, dtype=torch.float64))
    refuses("has 7 axes, and the limit is 6", good.new_empty([1] * 7))
    refuses("expected shape", good.new_empty([]))
    refuses("cannot be read through DLPack", good.to("meta"))
    if not spec.optional:
        refuses("is required", None)
    if good.shape[-1] > 1:
        refuses(".*must be contiguous", good.new_empty(*good.shape, 2)[..., 0])
    if spec.alignment:
        refuses("its address must be", good.new_empty(good.numel() + 1)[1:].view(good.shape))
    if device.type != "cpu":
        call.refuses(r"\w+: is on \w+:0, but \w+ is on", **{name: good.cpu()})
    if name not in getattr(cases_of(operator), "FREE_SIZES", ()):
        for axis in range(good.ndim):
            shape = [size + (i == axis) for i, size in enumerate(good.shape)]
            call.refuses(r"\w+: (expected shape|needs)", **{name: good.new_empty(shape)})


@pytest.mark.parametrize(("operator", "spec"), [t for t in TENSORS if t.values[1].is_output])
def test_an_output_may_overlap_nothing(operator, spec, device):
    call = Call(operator, device)
    output = call.arguments[spec.name]
    for other in call.tensors.keys() - {spec.name}:
        tensor = call.arguments[other]
        memory = torch.zeros(16 + tensor.nbytes + output.nbytes, dtype=torch.uint8, device=device)
        start = (tensor.nbytes - 1) // 16 * 16
        shared = {
            other: memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape),
            spec.name: memory[start:][: output.nbytes].view(output.dtype).view(output.shape),
        }
        call.refuses(f"({spec.name}: overlaps {other}|{other}: overlaps {spec.name})", **shared)
        assert not memory.any()
    if spec.strided:
        call.refuses(f"{spec.name}: its strides make", **{spec.name: output[:1].expand_as(output)})


@pytest.mark.parametrize("operator", OPERATORS)
def test_attributes_and_keywords(operator, device):
    call = Call(operator, device)
    wrong = {
        "int": [None, "4", 4.0, True, -1, 2**31, 2**70],
        "float": [None, "1", True, -1.0, float("nan"), float("inf")],
        "bool": [None, "no", 2],
    }
    for attribute in SPECS[operator].attributes:
        for value in wrong[attribute.type]:
            call.refuses(f"{attribute.name}: ", **{attribute.name: value})
    for slot in -1, 32, "0", 0.0:
        call.refuses("slot: ", slot=slot)
    call.refuses(r"slot: 5 is not active on \w+, which has \d", opyard.UnsupportedError, slot=5)
    call.refuses("platform: 'tpu' is not one of ", platform="tpu")
    if call.slots == [16]:
        return  # the provider's limits come before these
    call.refuses("stream: expected an integer", stream="main")
    call.refuses("workspace: expected a tensor", workspace=1024)
    call.refuses("workspace: ", workspace=call.arguments[SPECS[operator].outputs[0].name])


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
    size = opyard.workspace_size("fused_experts", *call.arguments.values())
    workspace = torch.empty(size - 1, dtype=torch.uint8, device=device)
    call.refuses(f"workspace: needs {size} bytes, got {size - 1}", workspace=workspace)


@pytest.mark.needs("rms_norm")
def test_in_place_means_the_very_same_view(device):
    rows = torch.ones(4, 40, dtype=torch.bfloat16, device=device)
    Call("rms_norm", device).refuses("out: overlaps input", input=rows[:3], out=rows[1:])

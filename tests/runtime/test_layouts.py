"""Packed weights that do not suit a call are refused, and nothing is written."""

import pytest
import torch

import opyard
from opyard._runtime import rules

from ..harness import cases_of
from ..packing import layout_names, pack, random_unpacked
from ..targets import SPECS
from .calls import Call

each_packed_tensor = pytest.mark.parametrize(
    ("operator", "name"),
    [
        (operator, name)
        for operator in opyard.operators()
        for name in layout_names(operator)
        if not SPECS[operator].runs_as  # the released operators take no layout
    ],
)


class Repacked(Call):
    """The example's call, in which one tensor of weights can be packed in another way."""

    def __init__(self, operator, name, device):
        super().__init__(operator, device)
        self.name, self.layout_name = name, layout_names(operator)[name]
        self.weights = cases_of(operator).example()[name]

    def packed_with(self, slot=None, **changes):
        """The same rows and columns, and the token that goes with them."""
        experts, rows, groups = self.weights.scales.shape
        layout = self.weights.layout
        if changes.get("gated"):
            rows += -rows % 64
        weights = random_unpacked(
            experts, rows, groups * layout.group_size, layout._replace(**changes)
        )
        target = self.target if slot is None else self.target._replace(slot=slot)
        packed, token = pack(target, weights)
        return {self.name: packed.to(target.device), self.layout_name: token}


@each_packed_tensor
def test_another_slots_weights(operator, name, device):
    call = Repacked(operator, name, device)
    own, platform = call.target.slot, call.target.platform
    if own == 31 or 31 not in opyard.slots(operator, platform):
        pytest.skip("it needs two slots")
    message = f"the weights were packed for {platform}, slot %d, but this call is for {platform}"
    call.refuses(f"{call.layout_name}: {message % 31}, slot {own}", **call.packed_with(slot=31))
    call.refuses(rf"\w+: {message % own}, slot 31", slot=31)


@each_packed_tensor
def test_another_platforms_weights(operator, name, device):
    call = Repacked(operator, name, device)
    if call.target.platform == "cpu" or not opyard.slots("pack_weights", "cpu"):
        pytest.skip("it needs an accelerator beside the CPU")
    cpu = call.target._replace(platform="cpu", device=torch.device("cpu"))
    packed, token = pack(cpu, call.weights)
    moved = {name: packed.to(device), call.layout_name: token}
    call.refuses(f"{call.layout_name}: the weights were packed for cpu", **moved)


@each_packed_tensor
def test_gated_weights_for_plain_ones_and_the_reverse(operator, name, device):
    if operator == "unpack_weights":
        pytest.skip("it takes either")
    call = Repacked(operator, name, device)
    other = call.packed_with(gated=not call.weights.gated)
    call.refuses(f"{call.layout_name}: .*gated", **other)


@each_packed_tensor
def test_an_order_on_one_side_only(operator, name, device):
    call = Repacked(operator, name, device)
    message = f"{call.layout_name}: .*order"
    call.refuses(message, **call.packed_with(reordered=not call.weights.layout.reordered))
    if call.weights.layout.reordered:
        call.refuses(message, **{call.layout_name.replace("layout", "order"): None})


@each_packed_tensor
def test_scales_of_another_dtype(operator, name, device):
    call = Repacked(operator, name, device)
    (other,) = {torch.float16, torch.bfloat16} - {call.weights.scales.dtype}
    call.refuses(r"\w+: .*dtype", **call.packed_with(dtype=other))


@each_packed_tensor
def test_bytes_that_were_cast_with_the_module(operator, name, device):
    call = Repacked(operator, name, device)
    cast = call.arguments[name].half()
    call.refuses(f"{name}: its dtype is float16 but must be uint8", **{name: cast})


@each_packed_tensor
def test_the_token_of_another_format_or_group_size(operator, name, device):
    call = Repacked(operator, name, device)
    layout = call.weights.layout
    columns = call.weights.scales.shape[2] * layout.group_size
    assert columns > layout.group_size, "the example needs several groups"
    formats = call.target.formats
    sizes = {format: rules.record_bytes(format, layout.group_size) for format in formats}
    others = [{"format": format} for format in sizes if sizes[format] != sizes[layout.format]]
    for changes in [*others, {"group_size": columns}]:
        token = call.packed_with(**changes)[call.layout_name]
        call.refuses(f"{name}: expected shape", **{call.layout_name: token})


@each_packed_tensor
def test_every_bit_of_the_token_matters(operator, name, device):
    call = Repacked(operator, name, device)
    token = call.arguments[call.layout_name]
    for bit in range(64):
        call.refuses(r"\w+: ", **{call.layout_name: token ^ (1 << bit)})

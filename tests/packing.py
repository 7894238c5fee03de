"""Packed weights in a test's arguments.

Packed bytes and their layout's token suit one platform and slot only. So a case gives `Unpacked`
weights in place of the packed tensor and leaves the layout out, and the harness packs them for
whoever runs the call. A case with bytes of its own gives their token, or their `Layout`.
"""

from functools import cache, partial
from typing import NamedTuple

import pytest
import torch

import opyard
from generate import emit_specs
from generate.formats import PANEL_WIDTH
from ops.common.formats import Layout
from ops.pack_weights import reference
from opyard._runtime import rules
from opyard._runtime.frameworks import decode_layout

from .guarded import Guarded
from .targets import SPECS, on
from .weights import INTEGER_FORMATS, random_order, random_plain, random_weights


class Unpacked(NamedTuple):
    """The arguments of pack_weights, except its output."""

    qweight: torch.Tensor
    scales: torch.Tensor
    qzeros: torch.Tensor | None = None
    minimums: torch.Tensor | None = None
    order: torch.Tensor | None = None
    format: str = "int4"
    gated: bool = False
    subscales: torch.Tensor | None = None
    subminimums: torch.Tensor | None = None

    @property
    def bit(self):
        return rules.bits_of(self.format)

    @property
    def layout(self):
        columns = self.qweight.shape[2] * 8 // self.bit
        group_size, reordered = columns // self.scales.shape[2], self.order is not None
        dtype = self.scales.dtype if rules.has_half_scales(self.format) else torch.bfloat16
        return Layout(self.format, group_size, dtype, self.gated, reordered)

    def packing(self):
        """All the arguments of pack_weights."""
        if self.format not in opyard.formats():
            pytest.skip(f"OPYARD_FORMATS left out {self.format}")
        experts, rows, groups = self.scales.shape
        record = rules.record_bytes(self.format, self.layout.group_size)
        shape = experts, rules.ceil_div(rows, PANEL_WIDTH), groups, record
        return self._asdict() | {"packed": torch.empty(shape, dtype=torch.uint8)}

    def released_packing(self):
        """All the arguments of pack_experts, which takes the bytes as 16-bit floats."""
        arguments = self.packing()
        for name in "format", "minimums", "subscales", "subminimums":
            del arguments[name]
        return arguments | {"bit": self.bit, "packed": arguments["packed"].view(self.scales.dtype)}


def random_unpacked(experts, rows, columns, layout, zeros=True):
    format, sizes = layout.format, (experts, rows, columns, layout.group_size)
    if format in INTEGER_FORMATS:
        weights = Unpacked(*random_weights(*sizes, rules.bits_of(format), layout.dtype, zeros))
    else:
        weights = Unpacked(**random_plain(*sizes, format, layout.dtype))
    order = random_order(experts, columns) if layout.reordered else None
    return weights._replace(order=order, format=format, gated=layout.gated)


@cache
def layout_names(operator):
    """The name of each packed tensor's layout. A released operator's are those of its successor."""
    spec = SPECS[operator]
    spec = SPECS[spec.runs_as.operator] if spec.runs_as else spec
    return emit_specs.layout_names(spec)


def skip_without_decoder(target, weights):
    """A slot that lacks the format must refuse to pack it."""
    if weights.format in target.formats:
        return
    arguments, cause = weights.packing(), f"no decoder for format {weights.format}"
    with pytest.raises(opyard.UnsupportedError, match=cause):
        opyard.pack_weights(**on(target.device, arguments), slot=target.slot)
    pytest.skip(f"{target.platform} has {cause}")


def pack(target, weights, released=False):
    """The packed bytes, on the CPU, and the layout's token, which pack_experts does not give."""
    skip_without_decoder(target, weights)
    packer = opyard.pack_experts if released else opyard.pack_weights
    arguments = weights.released_packing() if released else weights.packing()
    packed = Guarded(arguments.pop("packed"), target.device, is_read=False, is_written=True)
    token = packer(**on(target.device, arguments), packed=packed.view, slot=target.slot)
    assert packed.rest_is_intact(), "packing wrote past its output"
    return packed.view.to("cpu", copy=True), token


def _pack_for_reference(weights, released):
    arguments = weights.packing()
    reference.pack_weights(**arguments)
    packed = arguments["packed"]
    return packed.view(weights.scales.dtype) if released else packed, weights.layout


def _packed_by(packer, operator, arguments):
    arguments, released = dict(arguments), SPECS[operator].runs_as is not None
    for name, layout_name in layout_names(operator).items():
        if isinstance(arguments[name], Unpacked):
            arguments[name], arguments[layout_name] = packer(arguments[name], released)
    return arguments


def token_for(target, layout):
    return pack(target, random_unpacked(1, PANEL_WIDTH, layout.group_size, layout))[1]


def packed_for(target, operator, arguments):
    """The arguments as the operator takes them on this target."""
    arguments = _packed_by(partial(pack, target), operator, arguments)
    for name in layout_names(operator).values():
        if isinstance(arguments.get(name), Layout):
            arguments[name] = token_for(target, arguments[name])
    return arguments


def packed_for_reference(operator, arguments):
    """The arguments as reference.py takes them."""
    arguments = _packed_by(_pack_for_reference, operator, arguments)
    for name in layout_names(operator).values():
        if isinstance(arguments.get(name), int):
            arguments[name] = decode_layout(arguments[name])
    return arguments

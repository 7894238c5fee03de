import pytest
import torch

import opyard
from ops.common.formats import Layout
from ops.common.wna16 import unpack
from opyard._runtime.frameworks import decode_layout

from ..harness import run, short
from ..packing import pack, random_unpacked, skip_without_decoder
from ..targets import on
from .test_unpack_weights import unpacking

OPERATOR = "pack_weights"
INT4 = Layout("int4", 32, torch.bfloat16, gated=False, reordered=True)


def example():
    return random_unpacked(2, 64, 64, INT4).packing()


def assert_holds(weights, packed, target):
    """The bytes are opaque, so unpack_weights has to say what they hold."""
    arguments = unpacking(weights) | {"packed": packed, "layout": weights.layout}
    for name, found in run(target, "unpack_weights", arguments).items():
        assert torch.equal(found, getattr(weights, name)), name


@pytest.mark.smoke
def test_packed_weights_hold_all_and_are_hardly_larger(target):
    weights = random_unpacked(2, 256, 512, INT4._replace(group_size=128, reordered=False))
    packed = run(target, OPERATOR, weights.packing())["packed"]
    assert_holds(weights, packed, target)
    assert packed.nbytes < 1.01 * sum(tensor.nbytes for tensor in weights[:3])


@pytest.mark.parametrize("format", opyard.formats())
@pytest.mark.parametrize(("rows", "gated"), [(71, False), (128, True)])
def test_every_byte_is_written_and_the_query_gives_the_shape(target, format, rows, gated):
    weights = random_unpacked(2, rows, 96, INT4._replace(format=format, gated=gated))
    skip_without_decoder(target, weights)
    packed = run(target, OPERATOR, weights.packing())["packed"]
    given = on(target.device, weights._asdict())
    zeros = torch.zeros(opyard.pack_weights_shape(**given), dtype=torch.uint8, device=target.device)
    opyard.pack_weights(**given, packed=zeros, slot=target.slot)
    assert torch.equal(packed, zeros.cpu())


@pytest.mark.parametrize(
    ("format", "dtype", "gated", "reordered"),
    [
        ("int4", torch.float16, False, True),
        *((f, torch.bfloat16, True, False) for f in opyard.formats()),
    ],
    ids=short,
)
def test_the_token_says_how_they_were_packed(target, format, dtype, gated, reordered):
    layout = Layout(format, 96, dtype, gated, reordered)
    _, token = pack(target, random_unpacked(1, 64, 192, layout))
    assert decode_layout(token) == layout


def test_an_order_out_of_range_harms_no_other_channel(target):
    weights = random_unpacked(1, 64, 64, INT4)
    others = weights.order[0, 3:].long()
    order = weights.order.clone()
    order[0, :3] = torch.tensor([-1, 64, 2**31 - 1])
    packed = run(target, OPERATOR, weights._replace(order=order).packing())["packed"]
    arguments = unpacking(weights) | {"packed": packed, "layout": weights.layout}
    found = run(target, "unpack_weights", arguments)
    assert torch.equal(found["scales"], weights.scales)
    codes, expected = unpack(found["qweight"], 4), unpack(weights.qweight, 4)
    assert torch.equal(codes[..., others], expected[..., others])

import copy
import io
import pickle

import pytest
import torch

import opyard

from ..weights import random_order, random_routes, random_weights

OPERATOR = "quantized_experts"
pytestmark = pytest.mark.needs(OPERATOR)
E, H, INNER = 4, 128, 64


def on(device, *tensors):
    return tuple(None if tensor is None else tensor.to(device) for tensor in tensors)


def weights(device="cpu", **options):
    sizes = (2 * INNER, H), (H, INNER)
    return [on(device, *random_weights(E, *size, 32, **options)) for size in sizes]


def batch(device="cpu", dtype=torch.bfloat16):
    return on(device, torch.randn(6, H).to(dtype), *random_routes(6, E, 2))


def distance(found, exact):
    return float((found.cpu().double() - exact.cpu().double()).norm() / exact.double().norm())


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("bit", "group_size", "error"), [(4, 32, 0.2), (8, 64, 0.015), (8, -1, 0.015)]
)
def test_quantize_stays_near_the_real_weights(target, bit, group_size, error):
    gate_up, down = torch.randn(E, 2 * INNER, H) / 10, torch.randn(E, H, INNER)
    gate_up[0, 0], down[1, 1] = 0, 0.5  # groups with no range
    experts = opyard.Experts.quantize(
        *on(target.device, gate_up, down), bit, group_size, slot=target.slot
    )
    x, routing_weights, ids = batch()
    gate, up = torch.einsum("mjnh,mh->mjn", gate_up[ids], x.float()).chunk(2, -1)
    exact = torch.einsum("mjhi,mji,mj->mh", down[ids], gate * gate.sigmoid() * up, routing_weights)
    assert distance(experts(*on(target.device, x, routing_weights, ids)), exact) < error


def test_an_order_says_which_group_each_channel_is_in(target):
    gate_up, down = weights(target.device)
    order = random_order(1, H).to(target.device).expand(E, H)
    values = torch.stack([gate_up[0] & 15, gate_up[0] >> 4], -1).flatten(-2)[..., order[0]]
    grouped = values[..., ::2] | values[..., 1::2] << 4, *gate_up[1:]
    x, *routes = batch(target.device)
    found = opyard.Experts(gate_up, down, slot=target.slot, gate_up_order=order)(x, *routes)
    expected = opyard.Experts(grouped, down, slot=target.slot)(x[:, order[0]].contiguous(), *routes)
    assert distance(found, expected) < 1e-3


@pytest.mark.parametrize("zeros", [False, True])
def test_state_dict_gives_back_the_weights(target, zeros):
    given = weights(target.device, zeros=zeros)
    experts = opyard.Experts(*given, slot=target.slot)
    expected = {
        f"{projection}.{name}": tensor
        for projection, tensors in zip(("gate_up", "down"), given, strict=True)
        for name, tensor in zip(("qweight", "scales", "qzeros"), tensors, strict=True)
        if tensor is not None
    }
    torch.testing.assert_close(dict(experts.state_dict()), expected, rtol=0, atol=0)
    held = sum(buffer.nbytes for buffer in experts.buffers())
    assert held < 1.06 * sum(tensor.nbytes for tensor in expected.values())


def test_loading_copying_and_pickling(device):
    def build():
        return opyard.Experts(*weights(device), down_order=random_order(E, INNER).to(device))

    source, loaded, call = build(), build(), batch(device)
    loaded.load_state_dict({key: tensor.cpu() for key, tensor in source.state_dict().items()})
    torch.save(source, file := io.BytesIO())
    pickled = torch.load(io.BytesIO(file.getvalue()), "cpu", weights_only=False).to(device)
    for other in loaded, copy.deepcopy(source), pickled:
        assert torch.equal(other(*call), source(*call))


def test_a_state_dict_that_does_not_fit():
    experts = opyard.Experts(*weights())
    state = experts.state_dict() | {"down.extra": torch.ones(1), "down.scales": torch.ones(3)}
    del state["gate_up.qzeros"]
    with pytest.raises(
        RuntimeError, match=r"(?s)gate_up.qzeros.*down.extra.*down.scales has shape"
    ):
        experts.load_state_dict(state)


def test_to_repacks(device):
    experts, call = opyard.Experts(*weights()), batch()
    expected = experts(*call)
    assert distance(experts.to(device)(*on(device, *call)), expected) < 5e-3
    x, *routes = on(device, *call)
    assert distance(experts.half()(x.half(), *routes), expected) < 5e-3
    with pytest.raises(opyard.ArgumentError, match=r"its dtype would be .*float32"):
        experts.float()
    assert distance(experts.to("cpu", torch.bfloat16)(*call), expected) == 0


def test_out_and_expert_map(device):
    experts, (x, routing_weights, ids) = opyard.Experts(*weights(device)), batch(device)
    expected = experts(x, routing_weights, ids)
    backwards = torch.arange(E, device=device).flip(0).int()
    assert experts(x, routing_weights, E - 1 - ids, expert_map=backwards, out=x) is x
    assert torch.equal(x, expected)


def test_weights_that_do_not_fit():
    gate_up, down = weights()
    for arguments, keywords, message in [
        ((gate_up[:2], down), {}, r"gate_up: expected \(qweight"),
        ((gate_up, down, 3), {}, "gate_up: bit: must be 4 or 8"),
        ((gate_up, (down[0].int(), *down[1:])), {}, "down: qweight: its dtype is int32"),
        ((gate_up, down), {"format": "int3"}, "gate_up: format: 'int3' is not one of .*int4"),
        ((gate_up, down, 8), {"format": "int4"}, "gate_up: bit: is 8, but format int4"),
        ((gate_up, gate_up), {}, r"down: to follow gate_up it must be \[4, 128, 64\]"),
        ((gate_up, weights(dtype=torch.float16)[1]), {}, "down: .* with torch.float16 scales"),
        (
            (gate_up, down),
            {"down_order": torch.zeros(E, INNER).int()},
            "down: order: .*permutation",
        ),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^Experts: {message}"):
            opyard.Experts(*arguments, **keywords)


def test_weights_that_cannot_be_quantised():
    gate_up, down = torch.randn(E, 2 * INNER, H), torch.randn(E, H, INNER)
    for arguments, message in [
        ((gate_up, down), "group_size: .* divides the 64 inputs of down, got 128; 64 fits"),
        ((gate_up, down, 4, 0), "group_size: "),
        ((gate_up, down, 5, 32), "bit: "),
        ((gate_up[0], down, 4, 32), "gate_up: expected"),
        ((gate_up, down.log(), 4, 32), "down: holds values that are not finite"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^Experts.quantize: {message}"):
            opyard.Experts.quantize(*arguments)


def test_a_format_by_name():
    gate_up, down = torch.randn(E, 2 * INNER, H), torch.randn(E, H, INNER)
    by_name = opyard.Experts.quantize(gate_up, down, group_size=32, format="int8")
    by_bit = opyard.Experts.quantize(gate_up, down, 8, 32)
    assert (by_name.down.format, by_name.down.bit) == ("int8", 8)
    torch.testing.assert_close(by_name.state_dict(), by_bit.state_dict(), rtol=0, atol=0)


def test_leading_axes(device):
    experts, (x, routing_weights, ids) = opyard.Experts(*weights(device)), batch(device)
    expected = experts(x, routing_weights, ids).view(2, 3, H)
    x, out = x.view(2, 3, H), torch.empty_like(expected)
    assert torch.equal(experts(x, routing_weights, ids), expected)
    assert experts(x, routing_weights.view(2, 3, 2), ids.view(2, 3, 2), out=out) is out
    assert torch.equal(out, expected)
    with pytest.raises(opyard.ArgumentError, match=r"^Experts: topk_weights: expected shape"):
        experts(x, routing_weights.view(3, 2, 2), ids.view(3, 2, 2))


def test_errors_name_what_the_caller_passed():
    experts, (x, *routes) = opyard.Experts(*weights()), batch()
    for wrong, message in [
        (x.half(), "x: its dtype is torch.float16, but the weights are for torch.bfloat16"),
        (x[:, :64], r"x: expected shape \[..., 128\], got \[6, 64\]"),
        (x[:5], "topk_weights: expected shape"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^Experts: {message}"):
            experts(wrong, *routes)


def test_casts_leave_the_packed_bytes_alone():
    experts = opyard.Experts(*weights(), down_order=random_order(E, INNER))
    call = batch()
    expected = experts(*call)
    for buffer in experts.buffers():  # as mixed-precision wrappers do
        if buffer.is_floating_point():
            buffer.data = buffer.data.half()
    assert torch.equal(experts.type(torch.bfloat16).share_memory()(*call), expected)


@pytest.mark.needs("fused_experts")
def test_the_packed_weights_suit_fused_experts():
    experts, (x, *routes) = opyard.Experts(*weights()), batch()
    packed, out = (experts.gate_up.packed, experts.down.packed), torch.empty_like(x)
    opyard.fused_experts(x, *packed, None, None, *routes, None, 4, out)
    assert torch.equal(out, experts(x, *routes))


def test_pickles_name_no_module_that_may_move():
    assert b"_nn" not in pickle.dumps(opyard.Experts(*weights()))

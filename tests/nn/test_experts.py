import copy
import io

import pytest
import torch

import opyard

from ..weights import random_order, random_routes, random_weights

OPERATOR = "fused_experts"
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
    x, shares, ids = batch()
    gate, up = torch.einsum("mjnh,mh->mjn", gate_up[ids], x.float()).chunk(2, -1)
    exact = torch.einsum("mjhi,mji,mj->mh", down[ids], gate * gate.sigmoid() * up, shares)
    assert distance(experts(*on(target.device, x, shares, ids)), exact) < error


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
    with pytest.raises(opyard.ArgumentError, match="scales: its dtype is float32"):
        experts.float()
    assert distance(experts.to("cpu", torch.bfloat16)(*call), expected) == 0


def test_out_and_expert_map(device):
    experts, (x, shares, ids) = opyard.Experts(*weights(device)), batch(device)
    expected = experts(x, shares, ids)
    backwards = torch.arange(E, device=device).flip(0).int()
    assert experts(x, shares, E - 1 - ids, expert_map=backwards, out=x) is x
    assert torch.equal(x, expected)


def test_weights_that_do_not_fit():
    gate_up, down = weights()
    for arguments, keywords, message in [
        ((gate_up[:2], down), {}, r"gate_up: expected \(qweight"),
        ((gate_up, down, 3), {}, "gate_up: bit: needs"),
        ((gate_up, (down[0].int(), *down[1:])), {}, "down: qweight: its dtype is int32"),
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
        ((gate_up, down), "group_size: .* divides the 64 inputs of down, got 128"),
        ((gate_up, down, 4, 0), "group_size: "),
        ((gate_up, down, 5, 32), "bit: "),
        ((gate_up[0], down, 4, 32), "gate_up: expected"),
        ((gate_up, down.log(), 4, 32), "down: holds values that are not finite"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^Experts.quantize: {message}"):
            opyard.Experts.quantize(*arguments)

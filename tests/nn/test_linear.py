import copy

import pytest
import torch

import opyard
from opyard._references.common.wna16 import Weights

from ..weights import random_order, random_weights
from .test_experts import distance, on

OPERATOR = "quantized_linear"
pytestmark = pytest.mark.needs(OPERATOR)
N, K = 71, 128


def tensors(device="cpu"):
    weights = Weights(*random_weights(1, N, K, 32)).of(0)
    names = "qweight", "scales", "qzeros", "order", "bias"
    values = on(device, *weights, random_order(1, K)[0], torch.randn(N).bfloat16())
    return dict(zip(names, values, strict=True))


def build(qweight, scales, qzeros, order, bias, **keywords):
    return opyard.Linear((qweight, scales, qzeros), bias, order=order, **keywords)


@pytest.mark.smoke
@pytest.mark.parametrize(("bit", "group_size", "error"), [(4, 32, 0.1), (8, -1, 0.01)])
def test_quantize_stays_near_the_real_weights(target, bit, group_size, error):
    real = torch.nn.Linear(K, N, device=target.device)
    linear = opyard.Linear.quantize(real.weight, real.bias, bit, group_size, slot=target.slot)
    x = torch.randn(2, 5, K, device=target.device).bfloat16()
    with torch.no_grad():
        for view in x, x[:, -1:], x[0, 0], x.transpose(0, 1):
            assert distance(linear(view), real(view.float())) < error
    assert linear(x[:0]).shape == (0, 5, N)


def test_state_dict_gives_back_the_weights(target):
    given = tensors(target.device)
    state = build(**given, slot=target.slot).state_dict()
    torch.testing.assert_close(dict(state), given, rtol=0, atol=0)


def test_loading_copying_and_moving(device):
    source, loaded, x = build(**tensors()), build(**tensors()), torch.randn(3, K).bfloat16()
    loaded.load_state_dict(source.state_dict())
    assert torch.equal(loaded(x), source(x))
    moved = copy.deepcopy(source).to(device, torch.float16)
    assert distance(moved(x.to(device, torch.float16)), source(x)) < 5e-3


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("qweight", lambda t: t[None], r"qweight: expected 2 axes, got shape \[1, 71, 64\]"),
        ("scales", lambda t: t.float(), "scales: its dtype is float32"),
        ("qzeros", lambda t: t[1:], "qzeros: expected shape"),
        ("order", lambda t: t // 2, "order: .*permutation"),
        ("bias", lambda t: t[1:], r"bias: expected a floating-point tensor of shape \[71\]"),
    ],
)
def test_weights_that_do_not_fit(name, change, message):
    given = tensors()
    with pytest.raises(opyard.ArgumentError, match=f"^Linear: {message}"):
        build(**given | {name: change(given[name])})


def test_inputs_that_do_not_fit():
    linear = build(**tensors())
    for x, message in [
        ([1.0], "Linear: x: expected a torch tensor"),
        (torch.ones(K), "Linear: x: its dtype is torch.float32, but the weights are for"),
        (torch.ones(96).bfloat16(), r"Linear: x: expected shape \[..., 128\], got \[96\]"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^{message}"):
            linear(x)


def test_one_row_at_any_address(device):
    linear, wide = build(**tensors(device)), torch.randn(1, K + 4).to(device, torch.bfloat16)
    assert torch.equal(linear(wide[:, 4:]), linear(wide[:, 4:].clone()))


def test_out(device):
    linear, x = build(**tensors(device)), torch.randn(2, 3, K).to(device, torch.bfloat16)
    out = x.new_empty(2, 3, N)
    assert linear(x, out=out) is out
    assert torch.equal(out, linear(x))
    with pytest.raises(opyard.ArgumentError, match=r"^Linear: out: expected a tensor \[..., 71\]"):
        linear(x, out=x.new_empty(2, 3, N + 1))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float8_e4m3fn])
def test_scales_of_another_format_are_not_loaded(dtype):
    linear, x = build(**tensors()), torch.randn(3, K).bfloat16()
    state, expected = linear.state_dict(), linear(x)
    state["scales"] = torch.full_like(state["scales"], 120).to(dtype)
    with pytest.raises(RuntimeError, match=f"scales is {dtype}, not floating-point"):
        linear.load_state_dict(state)
    assert torch.equal(linear(x), expected)


@pytest.mark.parametrize(("size", "cause"), [(1e-6, "too small"), (1e8, "too large")])
def test_scales_that_float16_cannot_hold(size, cause):
    linear = opyard.Linear.quantize(torch.randn(64, K) * size, None, 8, 32)
    x, half = (
        torch.randn(3, K).bfloat16(),
        opyard.Linear.quantize(torch.ones(64, K).half(), None, 8, 32),
    )
    expected = linear(x)
    for convert in linear.half, lambda: half.load_state_dict(linear.state_dict()):
        with pytest.raises(opyard.ArgumentError, match=f"^Linear: scales: .* {cause} for"):
            convert()
    assert torch.equal(linear(x), expected)


def test_dead_rows_and_zero_layers_convert_to_float16():
    weight, x = torch.randn(64, K), torch.randn(3, K)
    weight[:4] *= 1e-9
    assert distance(opyard.Linear.quantize(weight, None, 8).half()(x.half()), x @ weight.T) < 0.02
    assert not opyard.Linear.quantize(weight * 0).half()(x.half()).any()


def test_activations_are_rounded_only_when_asked():
    weight, x = torch.randn(64, 128), torch.randn(3, 128).bfloat16()
    plain, rounded = (opyard.Linear.quantize(weight, activations=each) for each in (None, "int8"))
    assert 1e-3 < (rounded(x) - plain(x)).norm() / plain(x).norm() < 0.02
    assert torch.equal(copy.deepcopy(rounded)(x), rounded(x))
    with pytest.raises(opyard.ArgumentError, match=r"^Linear: activations: fp8 does not suit int4"):
        opyard.Linear.quantize(weight, activations="fp8")
    with pytest.raises(opyard.ArgumentError, match=r"^Linear: activations: must be None, "):
        opyard.Linear.quantize(weight, activations="auto")

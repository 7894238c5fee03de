"""`Experts` and `Linear` in the formats whose scales do not have the activations' dtype."""

import pickle

import pytest
import torch

import opyard
from ops.common import formats
from ops.common.maths import activate

from ..weights import INTEGER_FORMATS

FORMATS = [format for format in opyard.formats() if format not in INTEGER_FORMATS]

pytestmark = pytest.mark.needs("quantized_linear", "quantized_experts")


def weights_of(module, dtype=torch.bfloat16):
    return module(torch.eye(module.in_features, dtype=dtype, device=module.device)).T.cpu()


def plain_of(module):
    return {key: t.cpu() for key, t in module.state_dict().items() if key not in ("format", "bias")}


@pytest.mark.parametrize("format", FORMATS)
def test_a_linear_layer_keeps_its_weights(format, device):
    real = torch.randn(70, 128)
    layer = opyard.Linear.quantize(real.to(device), format=format)
    exact = formats.dequantize(format, plain_of(layer))
    assert (exact - real).norm() < 0.12 * real.norm()
    torch.testing.assert_close(weights_of(layer).float(), exact, rtol=2**-7, atol=1e-5)

    loaded = opyard.Linear.quantize(torch.ones(70, 128, device=device), format=format)
    loaded.load_state_dict(layer.state_dict())
    for other in loaded, pickle.loads(pickle.dumps(layer)), loaded.half().bfloat16():
        assert torch.equal(weights_of(other), weights_of(layer))
    in_float16 = weights_of(layer.half(), torch.float16)
    torch.testing.assert_close(in_float16.float(), exact, rtol=2**-10, atol=1e-5)


def test_mxfp4_has_groups_of_32_by_default():
    assert opyard.Linear.quantize(torch.randn(8, 96), format="mxfp4").groups == 3


@pytest.mark.parametrize("size", [64, 128, 256])
def test_a_group_size_that_is_given_is_used(size):
    layer = opyard.Linear.quantize(torch.randn(8, 256), group_size=size, format="mxfp4")
    assert layer.groups == 256 // size


def test_experts_with_two_formats_biases_and_another_activation(device):
    gate_up, down = torch.randn(2, 256, 128) / 8, torch.randn(2, 128, 128) / 8
    biases = {"gate_up_bias": torch.randn(2, 256), "down_bias": torch.randn(2, 128)}
    biases = {name: bias.bfloat16().float() for name, bias in biases.items()}
    experts = opyard.Experts.quantize(
        gate_up, down, format=("q4_k", "fp8"), hidden_act="swigluoai", swiglu_limit=2.0, **biases
    )
    first, second = (
        formats.dequantize(part.format, {key: t[1] for key, t in plain_of(part).items()})
        for part in (experts.gate_up, experts.down)
    )
    x = torch.randn(5, 128).bfloat16()
    gated = activate(x.float() @ first.T + biases["gate_up_bias"][1], "swigluoai", 1.702, 2)
    expected = (gated @ second.T + biases["down_bias"][1]) / 2

    experts = pickle.loads(pickle.dumps(experts)).to(device)
    routes = torch.full((5, 1), 0.5, device=device), torch.ones(5, 1, device=device).int()
    found = experts(x.to(device), *routes).float().cpu()
    assert (found - expected).norm() < 0.006 * expected.norm()


def test_torchs_own_dtypes_for_bytes():
    codes = torch.tensor([[2**-9, -0.0, 256, 448] * 8]).to(torch.float8_e4m3fn)
    layer = opyard.Linear((codes, torch.full((1, 1), 0.5), None), format="fp8")
    assert weights_of(layer)[0, :4].tolist() == [2**-10, 0, 128, 224]


def test_the_ends_of_mxfp4s_scales():
    qweight = torch.full((3, 16), 0x42, dtype=torch.uint8)  # 1 and 2
    scales = torch.tensor([[0], [134], [253]], dtype=torch.uint8)
    layer = opyard.Linear({"qweight": qweight, "scales": scales}, format="mxfp4")
    x = torch.eye(32, dtype=torch.bfloat16)[:2]
    assert layer(x * 2**20)[:, 0].tolist() == [2**-107, 2**-106]
    assert layer(x)[:, 1:].tolist() == [[128, 2**126], [256, 2**127]]


def test_a_sum_may_pass_float16s_range_before_the_scale():
    weights = {
        "qweight": torch.full((1, 16), 0x77, dtype=torch.uint8),  # 6
        "subscales": torch.full((1, 2), 0x7E, dtype=torch.uint8),  # 448
        "scales": torch.full((1, 1), 2.0**-10),
    }
    layer = opyard.Linear(weights, format="nvfp4", dtype=torch.float16)
    assert layer(torch.ones(32).half()).item() == 84


@pytest.mark.parametrize(
    ("format", "name", "byte"),
    [("fp8", "qweight", 0x7F), ("nvfp4", "subscales", 0xFF), ("mxfp4", "scales", 0xFF)],
)
def test_bytes_that_stand_for_nan_are_refused(format, name, byte):
    plain = formats.quantize(format, torch.randn(4, 64), 32, torch.bfloat16)
    plain[name][2, 1] = byte
    with pytest.raises(opyard.ArgumentError, match=f"^Linear: {name}: holds a byte .* NaN"):
        opyard.Linear(plain, format=format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_refused(format, value):
    real = torch.randn(4, 128)
    real[1, 5] = value
    with pytest.raises(opyard.ArgumentError, match="weight: holds values that are not finite"):
        opyard.Linear.quantize(real, format=format)


def test_tensors_that_do_not_suit_the_format():
    plain = formats.quantize("q4_k", torch.randn(4, 128), 128, torch.bfloat16)
    for changes, message in [
        ({"subminimums": None}, "format: this format needs subminimums"),
        ({"qzeros": plain["subscales"]}, "qzeros: format q4_k has only qweight, scales, minimums"),
        ({"scales": plain["scales"].bfloat16()}, "scales: .* for q4_k it must be float16"),
        ({"subscales": plain["subscales"][:, :2]}, "subscales: expected shape"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=f"^Linear: {message}"):
            opyard.Linear(plain | changes, format="q4_k")


@pytest.mark.parametrize(("saved", "own"), [("q8_0", "int8"), ("fp8", "int8"), ("fp8", "q8_0")])
def test_another_formats_state_is_refused_and_changes_nothing(saved, own):
    real = torch.randn(4, 32)
    state = opyard.Linear.quantize(real, group_size=32, format=saved).state_dict()
    layer = opyard.Linear.quantize(real, group_size=32, format=own)
    before = weights_of(layer)
    with pytest.raises(RuntimeError, match=f"format is not that of this module, which is {own}"):
        layer.load_state_dict(state, strict=False)
    assert torch.equal(weights_of(layer), before)

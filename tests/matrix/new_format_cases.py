"""Groups of 16 and minimums, in a build that has the format of new_format/.

The operators' own cases also run for it, but their groups are multiples of 32.
"""

import pytest
import torch

from ops.common.formats import Layout, format_named

from ..harness import HALVES, run, short
from ..ops import test_quantized_experts as experts
from ..ops import test_quantized_linear as linear
from ..ops.test_unpack_weights import unpacking
from ..packing import Unpacked, random_unpacked

FORMAT = "affine4"
of_linear = pytest.mark.operators("quantized_linear")
of_experts = pytest.mark.operators("quantized_experts")
each_dtype = pytest.mark.parametrize("dtype", HALVES, ids=short)


def with_free_minimums(weights):
    """No zero point can stand for these, since they are not whole multiples of the scales."""
    factors = torch.empty(weights.scales.shape).uniform_(-10, -5)
    return weights._replace(minimums=(factors * weights.scales).to(weights.scales.dtype))


def dense_layer(rows, outputs, inputs, group_size, **options):
    arguments = linear.layer(rows, outputs, inputs, group_size, FORMAT, **options)
    return arguments | {"packed": with_free_minimums(arguments["packed"])}


def expert_layer(tokens, hidden, inner, groups, dtype=torch.bfloat16):
    arguments = experts.layer(tokens, 4, 2, hidden, inner, groups, FORMAT, dtype)
    return arguments | {name: with_free_minimums(arguments[name]) for name in ("gate_up", "down")}


@pytest.mark.operators("unpack_weights")
@pytest.mark.parametrize("reordered", [False, True])
@pytest.mark.parametrize(("rows", "gated", "group_size"), [(128, True, 16), (71, False, 48)])
def test_unpacking_undoes_packing(target, rows, gated, group_size, reordered):
    layout = Layout(FORMAT, group_size, torch.float16, gated, reordered)
    weights = with_free_minimums(random_unpacked(2, rows, 144, layout))
    found = run(target, "unpack_weights", unpacking(weights))
    for name in "qweight", "scales", "minimums":
        assert torch.equal(found[name], getattr(weights, name)), name


@of_linear
def test_known_values(target):
    # Every code is 3. The first group's weights are 3 * 2 - 1, and the second's 3 * 1 - 4.
    weights = Unpacked(
        qweight=torch.full((1, 1, 16), 0x33, dtype=torch.uint8),
        scales=torch.tensor([[[2, 1]]]).bfloat16(),
        minimums=torch.tensor([[[-1, -4]]]).bfloat16(),
        format=FORMAT,
    )
    x = torch.tensor([[1] * 16 + [2] * 16]).bfloat16()
    arguments = linear.layer(1, 1, 32, bias=False) | {"input": x, "packed": weights}
    assert linear.check(target, arguments).tolist() == [[16 * 5 + 16 * 2 * -1]]


def test_quantized_weights_are_within_half_a_step():
    real, format = torch.randn(1, 8, 64), format_named(FORMAT)
    weights = format.quantize(real, 16, torch.float16)
    errors = (format.dequantize(weights, 0, torch.float32, None) - real[0]).abs()
    assert (errors <= 0.51 * weights.scales[0].repeat_interleave(16, 1)).all()


@of_linear
@each_dtype
@pytest.mark.parametrize("group_size", [16, 32, 64, 128, 48])
@pytest.mark.parametrize("rows", [3, 14, 30, 100])
def test_every_size_of_group_and_tile(target, rows, group_size, dtype):
    linear.check(target, dense_layer(rows, 72, 384, group_size, dtype=dtype))


@of_linear
@pytest.mark.parametrize("inputs", [16, 48, 272])
def test_rows_that_end_after_16_channels(target, inputs):
    linear.check(target, dense_layer(5, 65, inputs, 16, order=inputs > 16))


@of_linear
def test_long_rows_that_are_cut_into_parts(target):
    linear.check(target, dense_layer(200, 1024, 2048, 16))


@of_experts
@each_dtype
@pytest.mark.parametrize("groups", [(16, 128), (32, 16), (128, 64)], ids=str)
@pytest.mark.parametrize("tokens", [1, 6, 40, 250])
def test_expert_layers_of_whole_slabs(target, tokens, groups, dtype):
    """On Hopper, the first two batches are streamed and the others go to wgmma."""
    experts.check(target, expert_layer(tokens, 256, 128, groups, dtype))


@of_experts
def test_an_expert_layer_of_odd_sizes_with_orders(target):
    experts.check(target, experts.ordered(expert_layer(20, 80, 96, (16, 48))))


@of_experts
@pytest.mark.parametrize("in_int4", ["gate_up", "down"])
@pytest.mark.parametrize("tokens", [1, 6, 40])
def test_a_layer_mixed_with_int4(target, tokens, in_int4):
    int4_layer = experts.layer(tokens, 4, 2, 256, 128, (128, 32), "int4")
    experts.check(target, expert_layer(tokens, 256, 128, (16, 16)) | {in_int4: int4_layer[in_int4]})

"""Hopper's kernels: rows that end within a slab, FP4 weights' factors, and the ring under load."""

import pytest
import torch

import opyard
from ops.common.formats import Layout
from opyard._bench.workload import Batch, Model, random_layer

from ..harness import check, short
from ..ops import test_quantized_experts as experts
from ..ops import test_quantized_linear as linear
from ..packing import random_unpacked
from ..weights import random_bytes

BF16, F16 = torch.bfloat16, torch.float16
FACTORED = [("mxfp4", 32), ("nvfp4", 64), ("nvfp4", 128)]
each_factored = pytest.mark.parametrize(("format", "group_size"), FACTORED)


@pytest.fixture
def hopper(target):
    if (target.platform, target.level) != ("nvidia", "sm_90"):
        pytest.skip("only Hopper's kernels read slabs")
    return target


def with_factors(weights):
    """As in a checkpoint, NVFP4 gets the same scale all along each row."""
    if weights.format != "nvfp4":
        return weights
    return weights._replace(scales=weights.scales[..., :1].expand_as(weights.scales).contiguous())


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [1, 40, 300])
@pytest.mark.parametrize(
    ("format", "group_size", "inputs", "dtype"),
    [
        ("int4", 32, 160, F16),
        ("int8", 32, 4064, BF16),
        ("fp8", 64, 2880, BF16),
        ("mxfp4", 32, 2880, BF16),
        ("nvfp4", 64, 2880, BF16),
        ("nvfp4", 16, 272, F16),
        ("q4_k", 32, 352, BF16),
    ],
    ids=short,
)
def test_a_dense_layer_that_ends_within_a_slab(hopper, rows, format, group_size, inputs, dtype):
    arguments = linear.layer(rows, 200, inputs, group_size, format, bias=False, dtype=dtype)
    linear.check(hopper, arguments | {"packed": with_factors(arguments["packed"])})


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize(("tokens", "count"), [(1, 8), (100, 150), (100, 4)])
def test_experts_that_end_within_a_slab(hopper, tokens, count):
    """With 150 experts, each warp of the streamed kernel takes two panels of `down`."""
    experts.check(hopper, experts.layer(tokens, count, 2, 2880, 160, (32, 32), "mxfp4"))


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    ("format", "group_size", "outputs", "inputs", "dtype"),
    [
        ("int4", 128, 200, 128, F16),
        ("int4", 128, 72, 8832, BF16),
        ("int4", 128, 9000, 2688, BF16),
        ("mxfp4", 32, 132, 736, BF16),
    ],
    ids=short,
)
def test_a_dense_layer_of_a_few_rows(hopper, rows, format, group_size, outputs, inputs, dtype):
    linear.check(
        hopper, linear.layer(rows, outputs, inputs, group_size, format, rows % 2, dtype=dtype)
    )


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize(("tokens", "top_k"), [(1, 1), (1, 5), (1, 16)])
@pytest.mark.parametrize(
    ("format", "group_size", "inner"), [("int4", 128, 768), ("mxfp4", 32, 672)]
)
@pytest.mark.parametrize("has_bias", [False, True])
def test_the_experts_of_a_few_tokens(hopper, tokens, top_k, format, group_size, inner, has_bias):
    arguments = experts.layer(tokens, 32, top_k, 256, inner, (group_size, group_size), format)
    if has_bias:
        arguments = experts.with_biases(arguments) | {"hidden_act": "swigluoai"}
    if top_k > 1:
        arguments["topk_ids"][0, 1], arguments["topk_weights"][0, 1] = -1, torch.nan
    experts.check(hopper, arguments)


@pytest.mark.operators("quantized_experts")
@each_factored
@pytest.mark.parametrize("tokens", [3, 24, 50, 130, 300, 500])
def test_every_size_of_block_with_factors(hopper, format, group_size, tokens):
    arguments = experts.layer(tokens, 8, 2, 384, 256, (group_size, group_size), format)
    arguments["topk_ids"] = (torch.randn(tokens, 8) + torch.arange(8) / 3).topk(2).indices
    experts.check(hopper, arguments | {k: with_factors(arguments[k]) for k in ("gate_up", "down")})


@pytest.mark.operators("quantized_linear")
@each_factored
@pytest.mark.parametrize("rows", [8, 384])
@pytest.mark.parametrize("odd_channel", [None, 0, 192, 383])
def test_the_identity_gives_each_weight(hopper, format, group_size, rows, odd_channel):
    """Every byte that can be a factor is there. One group may have a scale that allows none."""
    weights = with_factors(
        random_unpacked(1, 256, 384, Layout(format, group_size, BF16, False, False))
    )
    if format == "mxfp4":
        weights = weights._replace(scales=random_bytes(*weights.scales.shape) % 128)
    else:
        weights = weights._replace(subscales=random_bytes(*weights.subscales.shape))
    if odd_channel is not None:
        weights.scales[0, 77, odd_channel // group_size] = 200
    arguments = linear.layer(rows, 256, 384, bias=False)
    arguments |= {"input": torch.eye(384, dtype=BF16)[:: 384 // rows].clone()}
    # Without factors, the wgmma kernel rounds a part of each weight before it rounds the whole.
    check(hopper._replace(tolerance=0.02), "quantized_linear", arguments | {"packed": weights})


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize(
    ("format", "activations"), [("int4", None), ("mxfp4", None), ("fp8", None), ("fp8", "fp8")]
)
@pytest.mark.parametrize(("hidden", "inner", "tokens"), [(2048, 768, 1024), (7168, 256, 2048)])
def test_results_repeat_while_stores_queue_up(hopper, format, activations, hidden, inner, tokens):
    """Short tasks with many results are where a stage that is released too soon would show."""
    if format not in opyard.formats():
        pytest.skip(f"OPYARD_FORMATS left out {format}")
    model = Model("", 128, 8, hidden, inner, float_format=None if format == "int4" else format)
    layer = random_layer(model, hopper.device).module(activations)
    batches = [Batch(model, tokens, hopper.device) for _ in range(2)]
    first = [layer(b.x, b.topk_weights, b.topk_ids) for b in batches]
    for _ in range(100):
        # Each batch leaves other numbers in the workspace, where the next one must write its own.
        for b, expected in zip(batches, first, strict=True):
            assert torch.equal(layer(b.x, b.topk_weights, b.topk_ids), expected)

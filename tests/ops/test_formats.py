"""Every weight format but int4 and int8, on each path through the kernels."""

import pytest
import torch

import opyard
from ops.common import formats
from ops.common.formats import Layout
from opyard._runtime import rules

from ..harness import check, run, short
from ..packing import random_unpacked
from ..weights import INTEGER_FORMATS, random_bytes
from . import test_quantized_embedding as embedding
from . import test_quantized_experts as experts
from . import test_quantized_linear as linear
from .test_unpack_weights import unpacking

BF16, F16 = torch.bfloat16, torch.float16
pytestmark = pytest.mark.parametrize(
    "format", [format for format in opyard.formats() if format not in INTEGER_FORMATS]
)


def group_size_of(format, kind):
    least = rules.group_multiple(format)
    usual = formats.format_named(format).GROUP_SIZE
    return {"least": least, "odd": 3 * least, "half": 64, "usual": usual}[kind]


@pytest.mark.operators("unpack_weights")
@pytest.mark.parametrize(("rows", "gated", "group"), [(128, True, "usual"), (71, False, "odd")])
def test_unpacking_undoes_packing(target, format, rows, gated, group):
    layout = Layout(format, group_size_of(format, group), F16, gated, reordered=not gated)
    weights = random_unpacked(2, rows, 384, layout)
    for name, tensor in run(target, "unpack_weights", unpacking(weights)).items():
        assert torch.equal(tensor, getattr(weights, name)), name


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize(
    ("rows", "group", "dtype"),
    [(1, "usual", BF16), (3, "least", F16), (14, "half", BF16), (40, "odd", F16)],
    ids=short,
)
def test_dense_layers(target, format, rows, group, dtype):
    size = group_size_of(format, group)
    linear.check(target, linear.layer(rows, 72, 384, size, format, order=rows == 3, dtype=dtype))


@pytest.mark.operators("quantized_linear")
def test_a_row_of_three_steps(target, format):
    step = rules.group_multiple(format)
    linear.check(target, linear.layer(5, 65, 3 * step, step, format))


@pytest.mark.operators("quantized_linear")
def test_long_rows_that_are_cut_into_parts(target, format):
    if target.platform != "nvidia":
        pytest.skip("only NVIDIA's kernels cut rows")
    linear.check(target, linear.layer(200, 1024, 2048, group_size_of(format, "usual"), format))


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize(
    ("tokens", "group", "dtype"),
    [(1, "usual", F16), (30, "usual", BF16), (70, "half", F16)],
    ids=short,
)
def test_expert_layers(target, format, tokens, group, dtype):
    """On Hopper, the first batch is streamed and the others go to wgmma."""
    sizes = group_size_of(format, group), 32
    arguments = experts.layer(tokens, 2, 2, 128, 128, sizes, format, dtype)
    if tokens == 30:
        arguments["down"] = experts.layer(tokens, 2, 2, 128, 128, dtype=dtype)["down"]
    experts.check(target, arguments)


def with_any_headers(weights):
    """Scales of every size, subnormal and negative ones too, and every byte in the subheaders."""
    changes = {}
    for name in "scales", "minimums", "subscales", "subminimums":
        tensor = getattr(weights, name)
        if tensor is None:
            continue
        if tensor.dtype == torch.uint8:
            drawn = random_bytes(*tensor.shape)
            changes[name] = drawn.clamp(max=250) if name == "scales" else drawn
        else:
            sizes = 2 ** torch.empty(tensor.shape).uniform_(-25, 15)
            changes[name] = (sizes * tensor.sign()).to(tensor.dtype)
    return weights._replace(**changes)


@pytest.mark.operators("quantized_embedding")
def test_every_code_under_any_header(target, format):
    size = group_size_of(format, "usual")
    arguments = embedding.lookup(torch.randperm(131), 131, 256, format, size)
    arguments["packed"] = with_any_headers(arguments["packed"])
    check(target, "quantized_embedding", arguments)


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [2, 128])
def test_the_identity_gives_each_weight(target, format, rows):
    layout = Layout(format, group_size_of(format, "usual"), BF16, False, False)
    weights = with_any_headers(random_unpacked(1, 128, 128, layout))
    arguments = linear.layer(rows, 128, 128, bias=False)
    arguments |= {"input": torch.eye(128, dtype=BF16)[-rows:].clone(), "packed": weights}
    # NVIDIA's wgmma kernel rounds a part of each weight before it rounds the whole.
    check(target._replace(tolerance=0.02), "quantized_linear", arguments)


# The root mean square of the error, as a share of that of normal weights.
ERRORS = {
    **{"fp8": 0.027, "mxfp4": 0.115, "nvfp4": 0.097, "q4_0": 0.088, "q8_0": 0.0056},
    **{"q4_k": 0.081, "q5_k": 0.04, "q6_k": 0.02, "iq4_xs": 0.087, "affine8": 0.0061},
    "affine4": 0.068,
}


def test_rounding_is_as_fine_as_the_format_allows(format):
    real = torch.randn(64, 512)
    real[0] = 0
    plain = formats.quantize(format, real, group_size_of(format, "usual"), F16)
    found = formats.dequantize(format, plain)
    assert found[0].abs().max() < 1e-6
    assert (found - real).norm() / real.norm() < ERRORS[format]

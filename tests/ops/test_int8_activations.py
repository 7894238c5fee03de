"""`activations="int8"`, for every format that it suits and at every level of the CPU."""

import pytest
import torch

import opyard
from ops.common.formats import format_named
from opyard._runtime import rules

from ..harness import HALVES, check, reference, run, run_once, short, strided
from ..packing import Unpacked
from ..weights import unit_weights
from . import test_quantized_experts as experts
from . import test_quantized_linear as linear
from .test_formats import group_size_of

BF16, F16 = torch.bfloat16, torch.float16
INT8 = {"activations": "int8"}
EVERY_LEVEL = True
FORMATS = [format for format in opyard.formats() if not rules.has_fp8_codes(format)]
each_format = pytest.mark.parametrize("format", FORMATS)
on_linear = pytest.mark.operators("quantized_linear")
on_experts = pytest.mark.operators("quantized_experts")


@pytest.fixture
def target(target):
    if target.slot == 0 and target.platform != "cpu":
        pytest.skip("only the CPU's kernels round to int8")
    return target


@on_linear
@each_format
@pytest.mark.parametrize(
    ("rows", "group", "dtype"),
    [(1, "usual", BF16), (2, "least", F16), (7, "odd", BF16), (9, "half", F16)],
    ids=short,
)
def test_dense_layers(target, format, rows, group, dtype):
    size = group_size_of(format, group)
    arguments = linear.layer(rows, 72, 384, size, format, order=rows == 7, dtype=dtype)
    linear.check(target, arguments | INT8)


@on_linear
@each_format
@pytest.mark.parametrize("rows", [1, 5])
def test_a_row_that_ends_within_a_buffer_or_a_block(target, format, rows):
    step = rules.group_multiple(format)
    linear.check(target, linear.layer(rows, 65, 11 * step, step, format) | INT8)


@on_linear
@each_format
@pytest.mark.parametrize("rows", [2, 4])
def test_the_largest_products_do_not_overflow(target, format, rows):
    arguments = linear.layer(rows, 256, 128, group_size_of(format, "usual"), format) | INT8
    # Every code of a column is the same byte, so some column has the largest and the least.
    largest_code = 255 if rules.bits_of(format) == 4 else 2 ** format_named(format).BITS - 1
    arguments["packed"].qweight[0] = (torch.arange(256) & largest_code).to(torch.uint8)[:, None]
    arguments["input"][::2], arguments["input"][1::2] = 127, -127
    linear.check(target, arguments)


@on_linear
def test_known_sums_that_pass_16_bits(target):
    arguments = linear.layer(1, 1, 32, format="int8", bias=False, zeros=False) | INT8
    arguments["packed"].qweight.fill_(128 + 127)
    arguments["packed"].scales.fill_(1)
    arguments["input"].fill_(127)
    assert linear.compute(target, arguments) == torch.tensor(516_128).to(BF16)
    arguments["packed"] = Unpacked(*unit_weights(1, 1, 32, 32))
    arguments["input"].fill_(4096)
    assert linear.compute(target, arguments).item() == 131_072


@on_linear
def test_known_rounding(target):
    x = torch.zeros(1, 64).to(BF16)
    # The first block's step is 2, and ties go to the even code. The second has a step of its own.
    x[0, :5], x[0, 32] = torch.tensor([254, -254, 1, 3, 0.875]), 0.5
    arguments = linear.layer(1, 1, 64, bias=False) | INT8
    arguments |= {"input": x, "packed": Unpacked(*unit_weights(1, 1, 64, 32))}
    assert linear.compute(target, arguments).item() == 4.5


@on_linear
@pytest.mark.parametrize("dtype", HALVES, ids=short)
def test_extreme_blocks(target, dtype):
    arguments = linear.layer(6, 64, 96, dtype=dtype, bias=False) | INT8
    x, limits = arguments["input"], torch.finfo(dtype)
    x[0], x[1, :32], x[2, 40], x[3, 5], x[4, 70] = 0, limits.tiny, torch.nan, torch.inf, -torch.inf
    found = check(target, "quantized_linear", arguments, slack=1e-5)["out"]
    assert found.isnan().all(1).tolist() == [False, False, True, True, True, False]


@on_linear
@each_format
def test_a_row_does_not_depend_on_its_batch(target, format):
    if target.slot != 0:
        pytest.skip("only the CPU kernel promises it")
    arguments = linear.layer(100, inputs=256, group_size=64, format=format) | INT8
    whole = linear.compute(target, arguments)
    for part in slice(7, 8), slice(3, 5), slice(90, 97):
        rows = {name: arguments[name][part] for name in ("input", "out")}
        assert torch.equal(linear.compute(target, arguments | rows), whole[part])


@on_linear
@each_format
def test_one_row_in_quarters_of_a_panel(target, format):
    """There are fewer panels than the harness has threads, and weights enough for them all."""
    arguments = linear.layer(2, 100, 1024, group_size_of(format, "usual"), format) | INT8
    whole = linear.compute(target, arguments)
    row = linear.check(target, arguments | {name: arguments[name][:1] for name in ("input", "out")})
    assert target.slot != 0 or torch.equal(row, whole[:1])


@on_experts
@pytest.mark.parametrize(
    "formats", [("int4", "int4"), ("q4_k", "q6_k"), ("int8", "mxfp4")], ids=str
)
@pytest.mark.parametrize(("tokens", "extras"), [(1, False), (9, True), (110, False)])
def test_expert_layers(target, formats, tokens, extras):
    arguments = experts.layer(tokens, 2, 2, 96, 64, format=formats[0]) | INT8
    arguments["down"] = experts.layer(tokens, 2, 2, 96, 64, format=formats[1])["down"]
    if extras:
        arguments = experts.with_biases(experts.ordered(arguments))
        arguments["input"] = strided(arguments["input"])
    found = run(target, "quantized_experts", arguments)["out"]
    # Given the input's own dtype, the reference rounds between the projections as a kernel does.
    exact = reference("quantized_experts", arguments, opaque=arguments)["out"]
    experts.assert_right(found, exact, on_the_host=True)
    unrounded = reference("quantized_experts", arguments | {"activations": None})["out"]
    assert (found - exact).norm() < (found - unrounded).norm() / 2


@on_experts
def test_a_token_does_not_depend_on_its_batch(target):
    if target.slot != 0:
        pytest.skip("only the CPU kernel promises it")
    arguments = experts.layer(150, 4, 3) | INT8
    whole = experts.compute(target, arguments)
    for part in slice(7, 8), slice(20, 31):
        rows = {n: arguments[n][part] for n in ("input", "topk_weights", "topk_ids", "out")}
        assert torch.equal(experts.compute(target, arguments | rows), whole[part])


@on_experts
def test_rounded_activations_need_less_workspace(target):
    """Between the projections a route keeps its int8 codes in place of its 16-bit floats."""
    if target.slot != 0:
        pytest.skip("only the CPU kernel has such a workspace")
    arguments = experts.layer(40, 2, 2, hidden=32, inner=512)

    def workspace_size(arguments):
        tensors, _ = run_once(target, "quantized_experts", arguments)
        return tensors["workspace"].view.numel()

    assert workspace_size(arguments | INT8) < workspace_size(arguments)


@on_linear
def test_roundings_that_do_not_suit_the_weights_or_the_platform(target):
    fp8, int4 = linear.layer(format="fp8"), linear.layer()
    with pytest.raises(opyard.ArgumentError, match="activations: int8 does not suit fp8 weights"):
        run_once(target, "quantized_linear", fp8 | INT8)
    with pytest.raises(opyard.ArgumentError, match="activations: fp8 needs fp8 weights"):
        run_once(target, "quantized_linear", int4 | {"activations": "fp8"})
    if target.slot == 0:
        with pytest.raises(opyard.UnsupportedError, match=r"activations: .*slot 31 can"):
            run_once(target, "quantized_linear", fp8 | {"activations": "fp8"})
